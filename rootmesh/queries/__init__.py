"""The questions that the conductor asks the blocks, and how their answers combine."""
