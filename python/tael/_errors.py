class Error(Exception):
    """Whatever Tael raises. The message gives the place, what was expected and the remedy."""


class InputError(Error, ValueError):
    """An option, a column or a row is wrong."""


class ModelError(Error, ValueError):
    """A model is damaged, or holds something that Tael does not run."""


class NotFoundError(Error, FileNotFoundError):
    """A file is not there."""


class GateError(Error):
    """A lower precision changed the results by more than its limits allow."""
