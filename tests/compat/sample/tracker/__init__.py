from backend.sdk.registry import AutoRegistry

from .tickets import OpenTicketBlock

AutoRegistry.patch_integrations()

__all__ = ["OpenTicketBlock"]
