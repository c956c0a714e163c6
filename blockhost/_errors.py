"""Errors that a command explains to a person, without a traceback."""


class UserError(Exception):
    """The work failed. `hint` names the next step."""

    exit_status = 1

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    @property
    def explanation(self) -> str:
        """The message and the hint in one line."""
        return f"{self.message}; {self.hint}" if self.hint else self.message


class ConfigError(UserError):
    """The command was used or configured wrongly."""

    exit_status = 2
