"""The training loop with its triggers, patience, checkpoints and reporters."""
