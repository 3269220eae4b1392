"""Pure functions of lists and the truth."""
