"""The store's errors. This module is light, so a command line can import it at start-up."""


class StoreError(Exception):
    """The store cannot be used as asked. The message names the cause and the fix, and is shown with no traceback."""
