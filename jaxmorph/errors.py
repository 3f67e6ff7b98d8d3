"""The error for anything that the user can mend."""


class InputError(ValueError):
    """Bad input. The message names the file or setting, and the cause."""
