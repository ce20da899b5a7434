"""The parts of a curriculum that need a model or torch, which teachers do without."""
