"""Wire messages, keys, and all that touches ZeroMQ."""
