"""The one exception that means "fix your input", as opposed to "we have a bug"."""


class InputError(ValueError):
    """A file, column, value or setting cannot be used. The message says which, and what to do."""
