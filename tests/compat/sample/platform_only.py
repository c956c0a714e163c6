from backend.util.clients import get_scheduler_client

client = get_scheduler_client()
