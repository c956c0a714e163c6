"""The client of AutoGPT's database. Only its key-value store exists here, as block state."""

from typing import Any, NoReturn

from blockhost.sdk import state


class PlatformNeeded(AttributeError, ValueError):
    """A block has asked for a part of the database that only the platform has."""


class DatabaseClient:
    """The state is always that of the run's own user, whichever `user_id` a block passes."""

    async def get_execution_kv_data(self, user_id: str, key: str) -> Any:
        return await state.get(key)

    async def set_execution_kv_data(
        self, user_id: str, node_exec_id: str, key: str, data: Any
    ) -> Any:
        await state.set(key, data)
        return data

    def __getattr__(self, name: str) -> NoReturn:
        raise PlatformNeeded(
            f"the database client's {name} needs the AutoGPT platform itself; "
            "blockhost provides only its key-value store"
        )


def get_database_manager_async_client() -> DatabaseClient:
    return DatabaseClient()
