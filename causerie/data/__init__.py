"""Dialog files, tokenizers, token stores and batch order. Nothing here imports torch."""
