"""The commands, which wire the other layers together for the shell and for Python."""

__all__: list[str] = []
