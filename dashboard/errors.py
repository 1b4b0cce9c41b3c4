"""The error that is the user's to mend. Its message names the cause and the fix; anything else raised is a bug."""


class UsageError(Exception):
    """Bad usage or input: a message in plain text, never a traceback. A command exits 2."""
