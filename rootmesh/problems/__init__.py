"""The kinds of problem, each in a folder, and what they share."""
