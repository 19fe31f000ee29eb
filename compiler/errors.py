"""The errors that a caller can cause."""


class CompilerError(Exception):
    """Base of every error that has a message meant for users."""

    def __str__(self) -> str:
        """Names come from the model, and must not steer a terminal."""
        return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in super().__str__())


class UnsupportedError(CompilerError):
    """A valid model that this compiler or this CPU cannot run."""


class ModelError(CompilerError):
    """A model or a compiled file that is unreadable or contradicts itself."""


class InputError(CompilerError, ValueError):
    """Options or input arrays that do not fit the model."""
