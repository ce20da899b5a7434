"""Whatever sets examples and marks the replies."""
