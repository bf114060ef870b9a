"""The update rules, each written once over a block of agents."""
