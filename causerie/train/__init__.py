"""The training loop with its triggers, patience, checkpoints and reporters."""

__all__: list[str] = []
