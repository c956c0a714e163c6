"""A block that calls out to the network, with or without a credential."""

import json
from typing import Any, Literal, Self

from pydantic import model_validator

from blockhost import (
    Block,
    BlockCategory,
    BlockOutput,
    BlockSchemaInput,
    BlockSchemaOutput,
    Credentials,
    CredentialsField,
    CredentialsMetaInput,
    Requests,
    Response,
    RetryableError,
    SchemaField,
    credential_headers,
    is_transient_status,
)

AnyCredentials = CredentialsMetaInput[
    str, Literal["host_scoped", "api_key", "oauth2", "user_password"]
]

MAX_RETRY_WAIT_SECONDS = 10


class HttpRequestBlock(Block):
    class Input(BlockSchemaInput):
        url: str = SchemaField(
            description="Where to send the request.", placeholder="https://api.example.com/items"
        )
        method: Literal["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"] = SchemaField(
            description="The HTTP method.", default="GET", advanced=False
        )
        query: dict[str, str | int | list[str | int]] = SchemaField(
            description="Parameters to add to the URL. A list repeats its name.",
            default_factory=dict,
        )
        headers: dict[str, str] = SchemaField(description="Request headers.", default_factory=dict)
        json_body: Any = SchemaField(description="A value to send as JSON.", default=None)
        form: dict[str, str] | None = SchemaField(
            description="Fields to send as a URL-encoded form.", default=None
        )
        body: str | None = SchemaField(description="Text to send as it is.", default=None)
        credentials: AnyCredentials = CredentialsField(
            description="Any credential. Only a host_scoped one is tied to a host.",
            default=None,
        )
        api_key_header: str | None = SchemaField(
            description="Send an api_key in this header, not as a bearer token.",
            placeholder="X-API-Key",
            default=None,
        )
        follow_redirects: bool = SchemaField(description="Follow redirects.", default=True)
        fail_on_error: bool = SchemaField(
            description="End with an error on a 4xx or 5xx status.", default=True
        )
        timeout_seconds: float = SchemaField(
            description="The time limit of each attempt.", default=30, ge=0.001, le=3600
        )

        @model_validator(mode="after")
        def one_body(self) -> Self:
            if sum(body is not None for body in (self.json_body, self.form, self.body)) > 1:
                raise ValueError("give only one of json_body, form and body")
            return self

    class Output(BlockSchemaOutput):
        status: int = SchemaField(description="The status code.")
        headers: dict[str, str] = SchemaField(description="Response headers, in lower case.")
        body: Any = SchemaField(description="The parsed value of a JSON response, or else text.")
        data: bytes = SchemaField(description="Instead of body: a response that is not text.")

    def __init__(self) -> None:
        super().__init__(
            id="7bc16a80-7a75-4b92-a6af-4bf8b0a00c42",
            description="Sends an HTTP request, with a credential if one is given.",
            categories={BlockCategory.DEVELOPER_TOOLS},
            input_schema=self.Input,
            output_schema=self.Output,
            test_input={"url": "https://api.example.com/items/7"},
            test_mock={"send": lambda *_: (200, {"content-type": "application/json"}, {"id": 7})},
            test_output=[
                ("status", 200),
                ("headers", {"content-type": "application/json"}),
                ("body", {"id": 7}),
            ],
        )

    async def run(
        self, input_data: Input, *, credentials: Credentials | None = None, **kwargs: Any
    ) -> BlockOutput:
        status, headers, content = await self.send(input_data, _authorize(input_data, credentials))
        yield "status", status
        yield "headers", headers
        yield "data" if isinstance(content, bytes) else "body", content
        if status >= 400 and input_data.fail_on_error:
            problem = f"The server answered with HTTP {status}: {str(content)[:500]}"
            if is_transient_status(status):
                raise RetryableError(problem, retry_after=headers.get("retry-after"))
            yield "error", problem

    async def send(
        self, input_data: Input, secret_headers: dict[str, str]
    ) -> tuple[int, dict[str, str], Any]:
        """Sends the request. Only this method uses the network, so the fixture replaces it."""
        requests = Requests(
            raise_for_status=False,
            extra_headers=secret_headers,
            retry_max_wait=MAX_RETRY_WAIT_SECONDS,
        )
        try:
            response = await requests.request(
                input_data.method,
                input_data.url,
                params=input_data.query,
                headers=input_data.headers,
                json=input_data.json_body,
                data=input_data.body if input_data.form is None else input_data.form,
                allow_redirects=input_data.follow_redirects,
                timeout=input_data.timeout_seconds,
            )
        except MemoryError:
            raise
        except Exception as error:  # Naming aiohttp's errors would import it on the event loop.
            # With `from`, the host can see whether the cause is transient.
            raise ValueError(f"The request failed: {error}") from error
        return response.status, _headers_of(response), _content_of(response)


def _authorize(
    input_data: HttpRequestBlock.Input, credentials: Credentials | None
) -> dict[str, str]:
    if credentials and any(name.lower() == "host" for name in input_data.headers):
        # A shared proxy routes by this header, so it could pass the secret to another tenant.
        raise ValueError("A request with a credential cannot set the Host header")
    if not input_data.api_key_header:
        return credential_headers(credentials, input_data.url)
    if credentials is None or credentials.type != "api_key":
        raise ValueError("api_key_header needs a credential of the type api_key")
    return {input_data.api_key_header: credentials.api_key.get_secret_value()}


def _headers_of(response: Response) -> dict[str, str]:
    values: dict[str, list[str]] = {}
    for name, value in response.headers.items():
        # Bytes that are not UTF-8 arrive as lone surrogates, which JSON cannot carry.
        text = value.encode(errors="surrogateescape").decode(errors="replace")
        values.setdefault(name.lower(), []).append(text)
    return {name: ", ".join(texts) for name, texts in values.items()}


def _content_of(response: Response) -> Any:
    if response.content_type.endswith(("/json", "+json")):
        try:
            value = response.json()
            # Python also reads NaN, 1e999 and half a surrogate pair, which no output can carry.
            json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
        except (ValueError, RecursionError):
            return response.text()
        return value
    if "charset=" in response.headers.get("Content-Type", "").lower():
        return response.text()
    try:
        text = response.content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return response.content
    return response.content if "\0" in text else text
