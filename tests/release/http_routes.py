"""Uses each HTTP route as a script would, and yields the JSON whose shape a release promises."""

import json

from tests.http.kit import EVENTS, Web

RUN, ONE = "/v1/blocks/{block}/run", {"input": {"count": 1}}


def visit(host, token):
    """Yields a name and a JSON value for each answer. The name has the route and the status."""
    names = {"block": "ShipBlock", "key": "over-http"}
    visited = set()

    def ask(method, route, status=200, **options):
        response = web.request(method, route.format(**names), **options)
        assert response.status_code == status, (
            f"{method} {route} should give {status}, not {response.status_code}: {response.text}"
        )
        visited.add((route, method.lower()))
        name = f"{method} {route} {status}"
        if "text/event-stream" in response.headers.get("Content-Type", ""):
            return [(f"{name} ({kind})", data) for kind, data in events(response.text)]
        is_json = response.headers.get("Content-Type", "").startswith("application/json")
        return [(name, response.json() if is_json else response.text)]

    with Web(host, token) as web:
        yield from ask("GET", "/v1/blocks")
        yield from ask("GET", "/v1/blocks/{block}")
        yield from ask("GET", "/v1/credentials")
        yield from ask("POST", RUN, json=ONE, headers={"Idempotency-Key": names["key"]})
        yield from ask("POST", RUN, json=ONE, headers=EVENTS)
        yield from ask("POST", RUN, 422, json={"input": {"count": -1}})
        yield from ask("POST", RUN, json={"input": {"count": -1}}, headers=EVENTS)
        yield from ask("GET", "/v1/runs/{key}")
        yield from ask("GET", "/v1/runs/{key}", headers=EVENTS)
        yield from ask("DELETE", "/v1/runs/{key}")
        [stored] = ask("POST", "/v1/files", params={"name": "a.txt"}, content=b"a")
        yield stored
        names["ref"] = stored[1]["ref"]
        yield from ask("GET", "/v1/files/{ref}")
        yield from ask("DELETE", "/v1/files/{ref}")
        yield from ask("GET", "/v1/files/{ref}", 404)
        [(_, document)] = ask("GET", "/openapi.json")
    operations = dict(described(document))
    missed = operations.keys() - visited
    assert not missed, f"Add these routes to tests/release/http_routes.py: {sorted(missed)}"
    for (route, method), operation in operations.items():
        yield f"OpenAPI {method.upper()} {route}", operation


def events(text):
    for event in text.strip().split("\n\n"):
        fields = dict(line.split(": ", 1) for line in event.splitlines())
        yield fields["event"], json.loads(fields["data"])


def described(document):
    """Yields each operation with the names that a generated client depends on, as JSON keys."""

    def resolved(part):
        if "$ref" not in part:
            return part
        _, _, kind, name = part["$ref"].split("/")
        return document["components"][kind][name]

    for path, methods in document["paths"].items():
        if path.endswith("/run") and "RevealBlock" not in path:
            continue
        for method, operation in methods.items():
            body = operation.get("requestBody", {}).get("content", {}).get("application/json")
            names = {
                "operationId": [operation["operationId"]],
                "parameters": [resolved(each)["name"] for each in operation.get("parameters", ())],
                "body": resolved(body["schema"]).get("properties", ()) if body else (),
            }
            route = path.replace("RevealBlock", "{block}")
            yield (route, method), {part: dict.fromkeys(each, True) for part, each in names.items()}
