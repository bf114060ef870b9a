"""Graphs, weights, W(k) schedules and link faults."""
