"""The check that locates the solution for the verdict."""
