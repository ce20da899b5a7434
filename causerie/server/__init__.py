"""The HTTP API and its pages. Its modules import the extra `serve`."""

__all__: list[str] = []
