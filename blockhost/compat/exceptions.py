"""The classes of `backend.util.exceptions` that the host itself never raises or inspects."""


class MissingConfigError(Exception):
    """A setting that the block needs is absent."""


class NotFoundError(ValueError):
    """Something that was asked for does not exist."""


class NotAuthorizedError(ValueError):
    """The user may not do this."""


class ModerationError(ValueError):
    """A moderation service refused the content."""

    def __init__(
        self,
        message: str,
        user_id: str,
        graph_exec_id: str,
        moderation_type: str = "content",
        content_id: str | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.user_id = user_id
        self.graph_exec_id = graph_exec_id
        self.moderation_type = moderation_type
        self.content_id = content_id


class InsufficientBalanceError(ValueError):
    """The user has too few credits."""

    def __init__(self, message: str, user_id: str, balance: float, amount: float) -> None:
        super().__init__(message)
        self.message = message
        self.user_id = user_id
        self.balance = balance
        self.amount = amount
