"""Whatever replies."""
