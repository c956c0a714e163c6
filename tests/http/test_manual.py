"""docs/http.md says what the HTTP port does."""

import os
import re

import pytest

from blockhost.server.http.openapi.paths import SHARED_PATHS
from blockhost.server.http.openapi.types import SHARED
from blockhost.server.http.run_request import RunBody
from blockhost.v1 import blockhost_pb2 as pb
from tests.http.kit import serving
from tests.support.pages import ROOT, fenced, run_script

PAGE = (ROOT / "docs/http.md").read_text(encoding="utf-8")


@pytest.mark.toolchains
def test_the_transcripts(tmp_path):
    with serving() as web:
        for transcript in fenced("docs/http.md", "console"):
            text = transcript.replace("127.0.0.1:8050", web.host.ready["http"])
            command = re.compile(r"^\$ ((?:.*\\\n)*.*\n)", re.MULTILINE)
            script, shown = "".join(command.findall(text)), command.sub("", text).strip()
            printed = run_script(script, tmp_path, env=os.environ | {"no_proxy": "*"}).stdout
            assert re.fullmatch(re.escape(shown).replace("…", ".+"), printed.strip()), printed


def test_the_page_and_the_document_have_the_same_routes():
    listed = set(re.findall(r"^\| `([A-Z]+ /\S+)` \|", PAGE, re.MULTILINE))
    described = {
        f"{method.upper()} {path}" for path in SHARED_PATHS for method in SHARED_PATHS[path]
    }
    assert listed == described | {"GET /openapi.json"}


def test_the_body_has_every_field_of_the_proto():
    fields = {field.name.removesuffix("_json") for field in pb.RunRequest.DESCRIPTOR.fields}
    table = PAGE.split("| Field | Value |")[1].split("\n\n")[0]
    listed = re.findall(r"\w+", "".join(re.findall(r"^\|(.*?)\|", table, re.MULTILINE)[1:]))
    assert fields == set(listed) == set(RunBody.__struct_fields__)
    assert set(listed) - {"block"} == SHARED["RunRequest"]["properties"].keys()
