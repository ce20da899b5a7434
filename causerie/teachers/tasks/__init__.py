"""The tasks that ship with causerie."""
