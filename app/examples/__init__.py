"""The built-in scenarios and the functions that they name."""
