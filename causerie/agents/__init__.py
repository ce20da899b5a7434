"""Whatever replies."""

__all__: list[str] = []
