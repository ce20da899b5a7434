"""Networks and decoding: tensors in, tensors out."""

__all__: list[str] = []
