from backend.util.clients import get_database_manager_async_client

client = get_database_manager_async_client()
