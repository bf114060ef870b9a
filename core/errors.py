"""The two ways in which a command fails."""

from rootmesh.topologies.errors import InputError

__all__ = ["InputError", "RunError"]


class RunError(RuntimeError):
    """A run could not go on: the user's code raised, or a daemon was lost for good."""
