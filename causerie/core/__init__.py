"""Messages, dialogs, options, registries and metric arithmetic. Nothing here imports torch."""

__all__: list[str] = []
