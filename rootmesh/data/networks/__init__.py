"""A scenario's network, generated or read from a file."""
