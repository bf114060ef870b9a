"""The keys of a scenario, and the limits on their values."""
