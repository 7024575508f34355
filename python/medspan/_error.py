"""The one exception of medspan's own."""


class Error(Exception):
    """A failure, with the message that the `medspan` command would print."""

    __module__ = "medspan"
