"""Readers and writers of dialog files."""
