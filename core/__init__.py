"""Scenarios, algorithms, problems, mixing and results. Nothing here opens a socket."""
