"""Scores for the text of replies."""
