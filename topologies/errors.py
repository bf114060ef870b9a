"""The error for bad input. It lives in the lowest layer so that every layer can raise it."""


class InputError(ValueError):
    """The user's scenario, file or command is at fault. The message says what to change."""
