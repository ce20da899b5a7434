"""Dialog files, tokenizers, token stores and batch order. Nothing here imports torch."""

__all__: list[str] = []
