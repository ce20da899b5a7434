"""The ids of the four tokens that start every dictionary."""

PAD, START, END, UNKNOWN = range(4)
