import time

import pytest

from blockhost import CredentialsMetaInput, OAuth2Credentials, ProviderBuilder
from blockhost.compat.oauth import BaseOAuthHandler
from blockhost.compat.settings import BehaveAs, Config, Settings
from blockhost.compat.webhooks import ManualWebhookManagerBase, Webhook, update_webhook
from blockhost.sdk.providers.registry import AutoRegistry
from blockhost.sdk.settings import Secrets
from tests.sdk.schemas import inputs


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("BLOCKHOST_ENABLE_PROVIDER", raising=False)
    monkeypatch.setattr(AutoRegistry, "_providers", {})


def token(text="old", provider="acme", expires=None):
    return OAuth2Credentials(
        provider=provider, access_token=text, scopes=[], access_token_expires_at=expires
    )


@pytest.fixture
def handler():
    class Handler(BaseOAuthHandler):
        DEFAULT_SCOPES = ("read",)
        get_login_url = exchange_code_for_tokens = revoke_tokens = None

        def __init__(self):
            pass

        async def _refresh_tokens(self, credentials):
            return token("new")

    return Handler


def test_a_provider_shapes_its_credentials_field(monkeypatch):
    monkeypatch.setenv("ACME_KEY", "k")
    builder = ProviderBuilder("acme").with_api_key("ACME_KEY", "Key")
    provider = builder.with_user_password("ACME_UNSET_USER", "ACME_UNSET_PASS", "Login").build()
    field = provider.credentials_field(required_scopes={"read"})
    schema = inputs(credentials=(CredentialsMetaInput, field)).get_field_schema("credentials")
    assert schema["description"] == "Acme credentials"
    assert schema["credentials_provider"] == ["acme"]
    assert schema["credentials_types"] == ["api_key", "user_password"]
    assert schema["credentials_scopes"] == ["read"]
    (default,) = AutoRegistry.get_all_credentials()
    assert (default.id, default.auth_header()) == ("acme-default", "Bearer k")


def test_a_later_provider_replaces_an_earlier_one():
    first = ProviderBuilder("acme").build()
    builder = ProviderBuilder("acme").with_description("D").with_config(region="eu")
    second = builder.with_api_client(lambda c: ("api", c)).with_error_handler(repr).build()
    assert AutoRegistry.get_provider("acme") is second
    assert (second.get_api(1), second.get_config("region")) == (("api", 1), "eu")
    assert (first.handle_error(OSError("x")), second.handle_error(OSError())) == ("x", "OSError()")
    with pytest.raises(NotImplementedError):
        first.get_api(1)
    AutoRegistry.clear()
    assert AutoRegistry.get_all_provider_names() == []


@pytest.mark.parametrize(
    ("types", "field", "text"),
    [
        ([], "api_key", "mock-acme-api-key"),
        (["api_key", "oauth2"], "access_token", "mock-acme-access-token"),
        (["oauth2", "user_password"], "password", "mock-acme-password"),
    ],
)
def test_made_up_credentials(types, field, text):
    provider = ProviderBuilder("acme").with_supported_auth_types(*types).build()
    assert getattr(provider.get_test_credentials(), field).get_secret_value() == text
    assert provider.get_test_credentials().id == provider.get_test_credentials().id


@pytest.mark.parametrize(
    ("variables", "types"),
    [
        ({"ACME_CLIENT_ID": "i"}, set()),
        ({"ACME_CLIENT_ID": "i", "ACME_CLIENT_SECRET": "s"}, {"oauth2"}),
        ({"BLOCKHOST_ENABLE_PROVIDER": "other, Acme"}, {"oauth2"}),
    ],
)
def test_oauth_needs_a_client_or_the_operators_word(monkeypatch, handler, variables, types):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert ProviderBuilder("acme").with_oauth(handler).build().supported_auth_types == types
    secrets = Settings().secrets
    assert bool(secrets.acme_client_id and secrets.acme_client_secret) == bool(types)
    assert secrets.unrelated_client_id == ""


async def test_an_oauth_handler_refreshes_when_due(monkeypatch, handler):
    monkeypatch.setenv("BLOCKHOST_ENABLE_PROVIDER", "acme")
    ProviderBuilder("acme").with_oauth(handler).build()
    now = int(time.time())
    for expires, expected in [(None, "old"), (now + 3600, "old"), (now + 200, "new")]:
        assert await handler().get_access_token(token(expires=expires)) == expected
    with pytest.raises(ValueError, match="other"):
        await handler().refresh_tokens(token(provider="other"))
    assert handler().handle_default_scopes([]) == ["read"]


async def test_webhook_classes(monkeypatch):
    class Manager(ManualWebhookManagerBase):
        validate_payload = None

    ProviderBuilder("acme").with_webhook_manager(Manager).build()
    assert Manager.PROVIDER_NAME.value == "acme"
    assert await Manager()._register_webhook(None, "t", "r", [], "url", "s") == ("", {})
    monkeypatch.setenv("PLATFORM_BASE_URL", "https://example.com/")
    texts = ["id", "user_id", "credentials_id", "webhook_type", "resource", "provider_webhook_id"]
    hook = Webhook(**dict.fromkeys(texts, "1"), provider="acme", events=[], secret="s")
    assert hook.url.startswith("https://example.com/api/")
    with pytest.raises(NotImplementedError, match="payload"):
        await update_webhook("1")


def test_settings_come_from_variables_in_any_case_then_a_dotenv_file(monkeypatch, tmp_path):
    text = '\ufeffACME_API_KEY="from file"\r\nollama_host=file\r\nBLOCKHOST_KEY=k\r\n'
    (tmp_path / ".env").write_bytes(text.encode())
    monkeypatch.setenv("Ollama_Host", "variable")
    monkeypatch.setenv("BEHAVE_AS", "cloud")
    monkeypatch.setenv("MAX_FILE_SIZE_MB", "")
    config = Settings().config
    assert (config.ollama_host, config.max_file_size_mb) == ("variable", 100)
    assert config.behave_as is BehaveAs.CLOUD
    assert Secrets().acme_api_key == "from file"
    assert "from file" not in repr(Settings())
    assert not hasattr(Secrets(), "blockhost_key")


def test_a_folder_called_dotenv_is_passed_over(tmp_path):
    (tmp_path / ".env").mkdir()
    assert Config().enable_agent_input_subtype_blocks is True
