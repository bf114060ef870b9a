"""The coordinator daemon: admits nodes, broadcasts ticks and W(k), and gathers progress."""
