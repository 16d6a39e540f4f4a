"""The exceptions, which follow the exit statuses of the command line."""


class Error(Exception):
    """A compile or a run failed."""


class InvalidError(Error, ValueError):
    """A file, an input or an option is wrong."""


class UnsupportedError(Error):
    """The model is valid, and uses something that is not implemented."""


class OverBudgetError(Error):
    """The model needs more memory than it was given."""
