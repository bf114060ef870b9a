"""What the agents solve, and how an answer is checked."""
