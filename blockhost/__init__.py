"""The block author's API.

Each name is imported on first use, because the front imports this package too and must not load
pydantic.
"""

import importlib
from typing import TYPE_CHECKING

from blockhost._version import __version__

if TYPE_CHECKING:
    from blockhost.sdk import state
    from blockhost.sdk.block import Block, BlockInput, BlockOutput
    from blockhost.sdk.context import ExecutionContext
    from blockhost.sdk.costs import BlockCost, BlockCostType, cost
    from blockhost.sdk.credentials import (
        APIKeyCredentials,
        Credentials,
        CredentialsField,
        CredentialsMetaInput,
        CredentialsType,
        HostScopedCredentials,
        OAuth2Credentials,
        UserPasswordCredentials,
    )
    from blockhost.sdk.errors import (
        BlockError,
        BlockExecutionError,
        BlockInputError,
        BlockOutputError,
        BlockUnknownError,
        RetryableError,
    )
    from blockhost.sdk.fields import (
        BlockSecret,
        LongTextType,
        MediaFileType,
        SchemaField,
        SecretField,
        ShortTextType,
    )
    from blockhost.sdk.files.file import File
    from blockhost.sdk.files.media import (
        get_exec_file_path,
        get_mime_type,
        resolve_media_content,
        store_media_file,
    )
    from blockhost.sdk.http.address_guard import AddressRefused, resolve_and_check_blocked
    from blockhost.sdk.http.client import (
        HTTPClientError,
        HTTPServerError,
        Requests,
        Response,
        ResponseTooLarge,
        StreamedResponse,
    )
    from blockhost.sdk.http.credentials import credential_headers
    from blockhost.sdk.labels import BlockCategory, BlockType, ContributorDetails
    from blockhost.sdk.limits import limits
    from blockhost.sdk.provider_names import ProviderName
    from blockhost.sdk.providers.builder import ProviderBuilder
    from blockhost.sdk.providers.provider import Provider
    from blockhost.sdk.resources.declaration import Resource, resource
    from blockhost.sdk.schema import BlockSchema, BlockSchemaInput, BlockSchemaOutput
    from blockhost.sdk.stats import NodeExecutionStats
    from blockhost.sdk.templates.formatter import TextFormatter
    from blockhost.sdk.transient import is_transient_status
    from blockhost.sdk.webhook_config import BlockManualWebhookConfig, BlockWebhookConfig

__all__ = [
    "APIKeyCredentials",
    "AddressRefused",
    "Block",
    "BlockCategory",
    "BlockCost",
    "BlockCostType",
    "BlockError",
    "BlockExecutionError",
    "BlockInput",
    "BlockInputError",
    "BlockManualWebhookConfig",
    "BlockOutput",
    "BlockOutputError",
    "BlockSchema",
    "BlockSchemaInput",
    "BlockSchemaOutput",
    "BlockSecret",
    "BlockType",
    "BlockUnknownError",
    "BlockWebhookConfig",
    "ContributorDetails",
    "Credentials",
    "CredentialsField",
    "CredentialsMetaInput",
    "CredentialsType",
    "ExecutionContext",
    "File",
    "HTTPClientError",
    "HTTPServerError",
    "HostScopedCredentials",
    "LongTextType",
    "MediaFileType",
    "NodeExecutionStats",
    "OAuth2Credentials",
    "Provider",
    "ProviderBuilder",
    "ProviderName",
    "Requests",
    "Resource",
    "Response",
    "ResponseTooLarge",
    "RetryableError",
    "SchemaField",
    "SecretField",
    "ShortTextType",
    "StreamedResponse",
    "TextFormatter",
    "UserPasswordCredentials",
    "__version__",
    "cost",
    "credential_headers",
    "get_exec_file_path",
    "get_mime_type",
    "is_transient_status",
    "limits",
    "resolve_and_check_blocked",
    "resolve_media_content",
    "resource",
    "state",
    "store_media_file",
]

_MODULES = {
    "http.address_guard": ["AddressRefused", "resolve_and_check_blocked"],
    "block": ["Block", "BlockInput", "BlockOutput"],
    "context": ["ExecutionContext"],
    "costs": ["BlockCost", "BlockCostType", "cost"],
    "credentials": [
        "APIKeyCredentials",
        "Credentials",
        "CredentialsField",
        "CredentialsMetaInput",
        "CredentialsType",
        "HostScopedCredentials",
        "OAuth2Credentials",
        "UserPasswordCredentials",
    ],
    "errors": [
        "BlockError",
        "BlockExecutionError",
        "BlockInputError",
        "BlockOutputError",
        "BlockUnknownError",
        "RetryableError",
    ],
    "fields": [
        "BlockSecret",
        "LongTextType",
        "MediaFileType",
        "SchemaField",
        "SecretField",
        "ShortTextType",
    ],
    "files.file": ["File"],
    "files.media": [
        "get_exec_file_path",
        "get_mime_type",
        "resolve_media_content",
        "store_media_file",
    ],
    "http.client": [
        "HTTPClientError",
        "HTTPServerError",
        "Requests",
        "Response",
        "ResponseTooLarge",
        "StreamedResponse",
    ],
    "http.credentials": ["credential_headers"],
    "limits": ["limits"],
    "labels": ["BlockCategory", "BlockType", "ContributorDetails"],
    "provider_names": ["ProviderName"],
    "providers.builder": ["ProviderBuilder"],
    "providers.provider": ["Provider"],
    "resources.declaration": ["Resource", "resource"],
    "schema": ["BlockSchema", "BlockSchemaInput", "BlockSchemaOutput"],
    "stats": ["NodeExecutionStats"],
    "templates.formatter": ["TextFormatter"],
    "transient": ["is_transient_status"],
    "webhook_config": ["BlockManualWebhookConfig", "BlockWebhookConfig"],
}

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name):
        if name == "state":
            return importlib.import_module("blockhost.sdk.state")
        for module, names in _MODULES.items():
            if name in names:
                value = getattr(importlib.import_module(f"blockhost.sdk.{module}"), name)
                globals()[name] = value
                return value
        raise AttributeError(f"module 'blockhost' has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
