"""One module a command. Each has `execute(arguments)`, which gives the exit code."""
