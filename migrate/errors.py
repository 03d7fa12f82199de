"""The one exception that reaches the user, as a message and exit status 2."""


class RetapeError(Exception):
    """The tool could not do its job. The message says why and what to do."""
