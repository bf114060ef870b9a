"""The two ways in which a command fails."""


class InputError(ValueError):
    """The user's scenario, data or options are wrong. The message says what to fix."""


class RunError(RuntimeError):
    """A run could not go on: the user's code raised, or a daemon was lost for good."""
