"""Scores for the text of replies."""

__all__: list[str] = []
