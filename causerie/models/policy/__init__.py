"""Networks from observations and a memory to a distribution of actions, a value and the next memory."""
