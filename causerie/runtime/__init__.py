"""Devices, optimisers, random state and files that survive a crash."""
