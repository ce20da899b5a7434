"""Agents in environments: playing episodes to judge them, and to learn from their rewards."""
