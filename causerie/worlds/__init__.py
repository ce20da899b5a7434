"""Who talks to whom."""

__all__: list[str] = []
