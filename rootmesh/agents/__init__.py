"""A block of agents: their state, and the mixing of their messages."""
