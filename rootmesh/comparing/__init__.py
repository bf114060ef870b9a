"""Comparing algorithms and settings over seeds."""
