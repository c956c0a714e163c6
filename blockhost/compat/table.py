"""AutoGPT's module names, and where each name in them comes from.

A target is "module:attribute", or a whole module. Nothing is imported until it is used.
"""

Names = dict[str, str]


def _from(module: str, names: str) -> Names:
    return {name: f"blockhost.{module}:{name}" for name in names.split()}


def _only(table: Names, names: str) -> Names:
    return {name: table[name] for name in names.split()}


_FIELDS = _from("sdk.fields", "SchemaField SecretField BlockSecret")
_TEXT_TYPES = _from("sdk.fields", "MediaFileType LongTextType ShortTextType")
_PROVIDER_NAME = _from("sdk.provider_names", "ProviderName")
_COSTS = _from("sdk.costs", "BlockCost BlockCostType")
_CREDENTIALS = _from(
    "sdk.credentials",
    """APIKeyCredentials Credentials CredentialsField CredentialsFieldInfo CredentialsMetaInput
    CredentialsType HostScopedCredentials OAuth2Credentials UserPasswordCredentials
    _BaseCredentials is_credentials_field_name""",
)
_MODEL = {
    **_FIELDS,
    **_CREDENTIALS,
    **_PROVIDER_NAME,
    **_from("sdk.labels", "ContributorDetails"),
    **_from("sdk.stats", "NodeExecutionStats"),
}
_BASE = {
    **_from(
        "sdk.block",
        """AnyBlockSchema Block BlockCategory BlockInfo BlockInput BlockOutput BlockOutputEntry
        BlockSchemaInputType BlockSchemaOutputType BlockTestOutput BlockType
        CompletedBlockOutput""",
    ),
    **_from(
        "sdk.schema",
        """BlockSchema BlockSchemaInput BlockSchemaOutput EmptyInputSchema EmptyOutputSchema
        EmptySchema""",
    ),
    **_from("sdk.webhook_config", "BlockManualWebhookConfig BlockWebhookConfig"),
    **_from("sdk.time_limit", "DEFAULT_BLOCK_EXECUTION_TIMEOUT_SECONDS"),
    **_COSTS,
    # AutoGPT's module imports these, so blocks can take them from it.
    **_only(
        _MODEL,
        """ContributorDetails Credentials CredentialsFieldInfo CredentialsMetaInput
        NodeExecutionStats ProviderName SchemaField is_credentials_field_name""",
    ),
}
_WEBHOOK_MANAGERS = _from("compat.webhooks", "BaseWebhooksManager ManualWebhookManagerBase")
_WEBHOOKS = _from("compat.webhooks", "Webhook update_webhook")
_OAUTH = _from("compat.oauth", "BaseOAuthHandler")
_REGISTRY = {
    **_from("sdk.providers.registry", "AutoRegistry"),
    **_from("compat.block_configuration", "BlockConfiguration"),
}

_SDK = {
    **_only(
        _BASE,
        """Block BlockCategory BlockManualWebhookConfig BlockOutput BlockSchema BlockSchemaInput
        BlockSchemaOutput BlockType BlockWebhookConfig""",
    ),
    **_only(
        _MODEL,
        """APIKeyCredentials Credentials CredentialsField NodeExecutionStats OAuth2Credentials
        ProviderName SchemaField UserPasswordCredentials""",
    ),
    **_COSTS,
    **_OAUTH,
    **_REGISTRY,
    **_WEBHOOK_MANAGERS,
    **_WEBHOOKS,
    **_from("compat.conversion", "convert"),
    **_from("compat.sdk_credentials", "CredentialsMetaInput"),
    **_from("compat.truncation", "TruncatedLogger"),
    **_from("compat.costs", "UsageTransactionMetadata block_usage_cost"),
    **_from("sdk.costs", "cost"),
    **_from("sdk.fields", "MediaFileType"),
    **_from("sdk.files.media", "store_media_file"),
    **_from("sdk.http.client", "Requests"),
    **_from("sdk.providers.builder", "ProviderBuilder"),
    **_from("sdk.providers.provider", "Provider"),
    **_from("sdk.templates.formatter", "TextFormatter"),
    **{name: f"pydantic:{name}" for name in ("BaseModel", "Field", "SecretStr")},
    "json": "backend.util.json",
}

MODULES: dict[str, Names] = {
    "backend.blocks._base": _BASE,
    "backend.data.block": _BASE | _from("compat.lookup", "get_block get_blocks"),
    "backend.data.cost": _COSTS,
    "backend.data.execution": _from("sdk.context", "ExecutionContext UserContext"),
    "backend.data.integrations": _WEBHOOKS,
    "backend.data.model": _MODEL,
    "backend.integrations.ayrshare": _from(
        "compat.ayrshare", "AyrshareClient PostIds PostResponse SocialPlatform"
    ),
    "backend.integrations.creds_manager": _from(
        "compat.credentials_manager", "IntegrationCredentialsManager"
    ),
    "backend.integrations.oauth.base": _OAUTH,
    "backend.integrations.oauth.todoist": _from("compat.vendors", "TodoistOAuthHandler"),
    "backend.integrations.oauth.twitter": _from("compat.vendors", "TwitterOAuthHandler"),
    "backend.integrations.providers": _PROVIDER_NAME,
    "backend.integrations.webhooks._base": _only(_WEBHOOK_MANAGERS, "BaseWebhooksManager"),
    "backend.integrations.webhooks.compass": _from("compat.vendors", "CompassWebhookType"),
    "backend.integrations.webhooks.github": _from("compat.vendors", "GithubWebhookType"),
    "backend.integrations.webhooks.telegram": _from("compat.vendors", "TelegramWebhookType"),
    "backend.sdk": _SDK,
    "backend.sdk.registry": _REGISTRY,
    "backend.util.clients": {
        **_from("compat.database", "get_database_manager_async_client"),
        **_from("compat.vendors", "OPENROUTER_BASE_URL"),
    },
    "backend.util.exceptions": {
        **_from(
            "sdk.errors",
            "BlockError BlockExecutionError BlockInputError BlockOutputError BlockUnknownError",
        ),
        **_from(
            "compat.exceptions",
            """InsufficientBalanceError MissingConfigError ModerationError NotAuthorizedError
            NotFoundError""",
        ),
    },
    "backend.util.file": {
        **_from(
            "sdk.files.media",
            """MediaFileType get_exec_file_path get_mime_type parse_data_uri resolve_media_content
            store_media_file""",
        ),
        "MediaFile": _TEXT_TYPES["MediaFileType"],
    },
    "backend.util.json": {
        **_from("compat.json_text", "JSONDecodeError dumps loads to_dict validate_with_jsonschema"),
        "json": "json",
    },
    "backend.util.logging": _from("compat.truncation", "TruncatedLogger"),
    "backend.util.mock": _from("compat.mock", "MockObject"),
    "backend.util.openai_responses": _from(
        "compat.openai_responses",
        """convert_tools_to_responses_format extract_responses_content extract_responses_reasoning
        extract_responses_tool_calls extract_responses_usage""",
    ),
    "backend.util.prompt": {
        **_from("compat.chat_history", "CompressResult compress_context"),
        **_from("compat.tokens", "estimate_token_count estimate_token_count_str"),
    },
    "backend.util.request": _from(
        "sdk.http.client",
        """ClientResponseError DEFAULT_USER_AGENT HTTPClientError HTTPServerError Requests Response
        URL parse_url resolve_and_check_blocked validate_url_host""",
    ),
    "backend.util.sandbox_files": _from(
        "compat.sandbox_files", "SandboxFileOutput extract_and_store_sandbox_files"
    ),
    "backend.util.settings": {
        **_from("compat.settings", "AppEnvironment BehaveAs Config Settings"),
        **_from("sdk.settings", "Secrets"),
    },
    "backend.util.test": _from("fixtures.running", "execute_block_test"),
    "backend.util.text": _from("sdk.templates.formatter", "TextFormatter"),
    "backend.util.truncate": _from("compat.truncation", "truncate"),
    "backend.util.type": {
        **_TEXT_TYPES,
        **_from("compat.conversion", "ConversionError convert"),
        **_from("compat.type_matching", "type_match"),
    },
}

_STORE = "autogpt_libs.supabase_integration_credentials_store"
_STORED = _only(_CREDENTIALS, "APIKeyCredentials Credentials CredentialsType OAuth2Credentials")

# These are used only where no such module is installed.
STAND_INS: dict[str, Names] = {
    "prisma.types": _from("compat.vendors", "Serializable"),
    _STORE: _STORED,
    f"{_STORE}.types": _STORED,
}

# Old names that are not supported, and what to write instead.
REPLACED = {"backend.util.request.requests": "use `await Requests().get(url)`"}
