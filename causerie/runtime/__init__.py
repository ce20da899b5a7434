"""Devices, optimisers, random state and files that survive a crash."""

__all__: list[str] = []
