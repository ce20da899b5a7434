"""Hugging Face models as networks that write replies."""
