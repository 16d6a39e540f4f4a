"""The exceptions, which follow the exit statuses of the command line."""


class Error(Exception):
    """A compile or a run failed."""


class InvalidError(Error, ValueError):
    """A file, an input or an option is wrong."""


class UnsupportedError(Error):
    """The model is valid, but uses something that onnxc does not implement."""


class StateFullError(Error):
    """A run would take a cache past its capacity. The state is unchanged."""


class CancelledError(Error):
    """Another thread has ended the run."""


class OverBudgetError(Error):
    """The model needs more memory than its budget."""
