"""Errors that are the user's to mend. Each message names the cause and the fix; anything else raised is a bug."""


class UserError(Exception):
    """Shown as a message, never as a traceback."""


class UsageError(UserError):
    """Bad usage or input, found before anything was done: exit 2."""


class CaseFailedError(UserError):
    """One case cannot be measured. It becomes a `failed` row, and the sweep goes on."""


class UnsupportedError(UserError):
    """This model, GPU or TensorRT cannot do what the case asks. It becomes an `unsupported` row."""
