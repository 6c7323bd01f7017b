"""The one error that plausi raises for input that it cannot use."""


class InputError(ValueError):
    """A file, option or model cannot be used. The message is one line that names the cause and the fix."""
