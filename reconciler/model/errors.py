"""Errors whose message is written for the user: the place, the cause and the remedy."""


class ReconcilerError(Exception):
    """Something the user can act on. The command line prints it without a traceback."""


class UsageError(ReconcilerError):
    """The arguments do not say what to do."""


class SourceError(ReconcilerError):
    """The repository, its configuration or its policies cannot be read."""


class ClusterError(ReconcilerError):
    """The cluster cannot be reached, or refused a request."""
