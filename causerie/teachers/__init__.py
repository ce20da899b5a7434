"""Whatever sets examples and marks the replies."""

__all__: list[str] = []
