"""Learning from rewards for conversations with a frozen partner."""
