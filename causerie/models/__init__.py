"""Networks and decoding: tensors in, tensors out."""
