import copy
import pickle
from typing import Literal

import pytest
from pydantic import TypeAdapter

from blockhost import (
    APIKeyCredentials,
    Credentials,
    CredentialsField,
    CredentialsMetaInput,
    HostScopedCredentials,
    ProviderName,
    SchemaField,
)
from blockhost.sdk.credentials import parse_credentials
from tests.sdk.schemas import inputs, paths, read, refusal

GitHub = CredentialsMetaInput[Literal[ProviderName.GITHUB], Literal["api_key", "oauth2"]]
Either = CredentialsMetaInput[Literal[ProviderName.GROQ, "acme"], Literal["api_key"]]


@pytest.mark.parametrize(
    ("fields", "header"),
    [
        ({"type": "api_key", "api_key": "canary"}, "Bearer canary"),
        ({"type": "api_key", "api_key": "canary", "provider": "linear"}, "canary"),
        ({"type": "oauth2", "access_token": "canary", "scopes": []}, "Bearer canary"),
        ({"type": "user_password", "username": "a", "password": "canary"}, "Basic YTpjYW5hcnk="),
        ({"type": "host_scoped", "host": "h", "headers": {"Authorization": "canary"}}, "canary"),
    ],
)
def test_each_type_gives_its_header_and_survives_a_dump(fields, header):
    credentials = parse_credentials({"provider": "acme", **fields})
    assert credentials.auth_header() == header
    assert "canary" not in repr(credentials)
    assert TypeAdapter(Credentials).validate_json(credentials.model_dump_json()) == credentials


def test_defaults():
    first, second = (APIKeyCredentials(provider=ProviderName.GROQ, api_key="k") for _ in "12")
    assert first.id != second.id
    assert (first.title, first.is_managed, first.metadata) == (None, False, {})
    assert HostScopedCredentials(provider="http", host="h").auth_header() == ""


@pytest.mark.parametrize("kind", ["api_key", "unheard_of"])
def test_a_malformed_credential_is_not_quoted(kind):
    with pytest.raises(ValueError) as caught:
        parse_credentials({"type": kind, "key": "canary"})
    assert "canary" not in str(caught.value)


@pytest.mark.parametrize(
    ("pattern", "url", "matches"),
    [
        ("api.example.com", "https://API.example.com./x", True),
        ("api.example.com", "https://api.example.com:443", True),
        ("api.example.com", "https://api.example.com:8443", False),
        ("api.example.com:8443", "https://api.example.com:8443", True),
        ("api.example.com:8443", "https://api.example.com", False),
        ("https://api.example.com/v1", "https://api.example.com", True),
        ("example.com", "https://api.example.com", False),
        ("*.example.com", "https://example.com", True),
        ("*.example.com", "https://a.b.example.com", True),
        ("*.example.com", "https://badexample.com", False),
        ("example.com", "https://example.com@other.test", False),
        ("example.com", "https://other.test\\@example.com", False),
        ("example.com", "https://example.com:port", False),
        ("example.com", "http://example.com", False),
        ("example.com", "example.com/?next=https://example.com", False),
        ("example.com", "ftp://example.com", False),
        ("http://intranet:8080", "http://intranet:8080/x", True),
        ("127.0.0.1:8080", "http://127.0.0.1:8080", True),
        ("[::1]:8080", "http://[::1]:8080", True),
        ("bücher.example", "https://xn--bcher-kva.example", True),
        ("fass.example", "https://faß.example", False),
        ("", "", False),
    ],
)
def test_host_matching(pattern, url, matches):
    assert HostScopedCredentials(provider="http", host=pattern).matches_url(url) is matches


def test_any_string_is_a_provider_name():
    assert len(ProviderName) == 44
    assert ProviderName("d_id") is ProviderName.D_ID
    other = ProviderName("acme")
    assert (other, other.name, other.value, f"{other}") == ("acme", "ACME", "acme", "acme")
    assert pickle.loads(pickle.dumps(other)) == copy.deepcopy(other) == other


def test_a_field_publishes_what_it_accepts():
    schema = inputs(credentials=(GitHub, CredentialsField({"b", "a"}, description="Mine")))
    published = schema.get_field_schema("credentials")
    assert list(published.pop("properties")) == ["id", "title", "provider", "type"]
    assert "<ProviderName.GITHUB: 'github'>" in published.pop("title")
    assert published == {
        "type": "object",
        "required": ["id", "provider", "type"],
        "description": "Mine",
        "credentials_provider": ["github"],
        "credentials_types": ["api_key", "oauth2"],
        "credentials_scopes": ["a", "b"],
    }
    assert schema.get_credentials_fields() == {"credentials": GitHub}
    assert schema.get_credentials_fields_info()["credentials"].required_scopes == {"a", "b"}


def test_a_reference_must_fit_the_literals():
    schema = inputs(credentials=(GitHub, CredentialsField()))
    reference = {"id": "1", "provider": "ProviderName.GITHUB", "type": "oauth2"}
    assert read(schema, {"credentials": reference}).credentials.provider is ProviderName.GITHUB
    wrong = {"credentials": {**reference, "provider": "google"}}
    assert paths(refusal(schema, wrong)) == ["/credentials/provider"]


def test_the_bare_class_takes_any_provider_and_type():
    schema = inputs(mail_credentials=(CredentialsMetaInput, CredentialsField()))
    info = schema.get_credentials_fields_info()["mail_credentials"]
    assert (info.provider, info.supported_types, info.required_scopes) == (set(), set(), None)
    reference = {"id": "1", "provider": "acme", "type": "host_scoped"}
    assert read(schema, {"mail_credentials": reference}).mail_credentials.provider.value == "acme"


@pytest.mark.parametrize(
    ("name", "kind", "error", "hint"),
    [
        ("credentials", str, TypeError, "must be annotated"),
        ("my_credentials", GitHub | None, TypeError, "give it a default"),
        ("token", GitHub, KeyError, "token_credentials"),
        ("credentials", Either, TypeError, "discriminator"),
    ],
)
def test_the_rules_hold_when_the_class_is_defined(name, kind, error, hint):
    with pytest.raises(error, match=hint):
        inputs(**{name: (kind, CredentialsField())})


def test_a_discriminator_selects_the_provider():
    mapping = {"fast": ProviderName.GROQ, "own": "acme"}
    field = CredentialsField(discriminator="model", discriminator_mapping=mapping)
    info = inputs(credentials=(Either, field)).get_credentials_fields_info()["credentials"]
    assert info.provider == {"groq", "acme"}
    assert info.discriminate("own").provider == {"acme"}
    with pytest.raises(ValueError, match="model 'other'"):
        info.discriminate("other")


@pytest.mark.parametrize(
    "field",
    [
        CredentialsField("acme", {"oauth2"}, {"read"}),
        CredentialsField("acme", supported_credential_types={"oauth2"}),
        CredentialsField(provider="acme", supported_credential_types={"oauth2"}),
    ],
)
def test_the_older_signature(field):
    info = inputs(credentials=(CredentialsMetaInput, field)).get_credentials_fields_info()
    assert info["credentials"].provider == {"acme"}
    assert info["credentials"].supported_types == {"oauth2"}


def test_automatic_credentials():
    config = {"provider": "google", "type": "oauth2", "scopes": ["drive"]}
    picker = (dict, SchemaField(json_schema_extra={"auto_credentials": config}))
    schema = inputs(file=picker)
    assert schema.get_auto_credentials_fields() == {
        "credentials": {"field_name": "file", "config": config}
    }
    info = schema.get_credentials_fields_info()["credentials"]
    assert (info.is_auto_credential, info.input_field_name) == (True, "file")
    assert (info.provider, info.required_scopes) == ({"google"}, {"drive"})
    with pytest.raises(ValueError, match="kwarg_name"):
        inputs(a=picker, b=picker).get_auto_credentials_fields()
