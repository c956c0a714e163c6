"""Where a run belongs in the caller's workflow."""

from pydantic import BaseModel, ConfigDict


class ExecutionContext(BaseModel):
    """The `execution_context` keyword of `run`."""

    user_id: str | None = None
    graph_id: str | None = None
    graph_exec_id: str | None = None
    graph_version: int | None = None
    node_id: str | None = None
    node_exec_id: str | None = None
    root_execution_id: str | None = None
    parent_execution_id: str | None = None
    workspace_id: str | None = None
    session_id: str | None = None
    human_in_the_loop_safe_mode: bool = True
    sensitive_action_safe_mode: bool = False
    dry_run: bool = False
    user_timezone: str = "UTC"
    idempotency_key: str | None = None
    """The run's key, if it has one. Item N of a batch has `KEY/N`."""
    batch_index: int | None = None
    """The run's position in its batch, from 0, or None for a single run."""


class UserContext(BaseModel):
    """The `user_context` keyword, which older blocks take instead of `execution_context`."""

    model_config = ConfigDict(defer_build=True)

    timezone: str = "UTC"
