import base64
import re
from pathlib import Path

import pytest

from blockhost import ExecutionContext, MediaFileType
from blockhost.sdk.files import media as files
from blockhost.sdk.files.media import (
    get_exec_file_path,
    get_mime_type,
    parse_data_uri,
    resolve_media_content,
    store_media_file,
)
from blockhost.sdk.http.address_guard import AddressRefused
from tests.sdk.web import names, reply, serve

__all__ = ["names", "serve"]

CONTEXT = ExecutionContext(graph_exec_id="../graph", user_id="user")
PNG = "data:image/png;base64,+/8="


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("BLOCKHOST_SCRATCH_DIR", str(tmp_path / "scratch"))
    return Path(get_exec_file_path(CONTEXT.graph_exec_id, ""))


async def store(file, return_format="for_local_processing", context=CONTEXT):
    return await store_media_file(file, context, return_format=return_format)


async def test_a_file_passes_between_runs_of_one_graph_only(folder):
    name = await store(PNG)
    assert isinstance(name, MediaFileType)
    assert re.fullmatch(r"\w+\.png", name)
    assert (folder / name).read_bytes() == b"\xfb\xff"
    assert await store(name, "for_external_api") == await store(name, "for_block_output") == PNG
    with pytest.raises(ValueError, match="does not exist"):
        await store(name, context=ExecutionContext(graph_exec_id="other", user_id="user"))


@pytest.mark.parametrize(
    ("uri", "extension", "content"),
    [
        ("DATA:Text/Plain;charset=utf-8;base64,aG\r\nk", ".txt", b"hi"),
        ("data:image/webp;base64,-_8%3D", ".webp", b"\xfb\xff"),
        ("data:audio/wav;base64,", ".wav", b""),
        ("data:x/unknown;base64,mock_data", ".bin", base64.b64decode("mockdata")),
    ],
)
async def test_data_uris(folder, uri, extension, content):
    path = folder / await store(uri)
    assert (path.suffix, path.read_bytes()) == (extension, content)


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("data:text/plain,hello", "base64"),
        ("data:text/plain;base64,!!!!", "not valid base64"),
        ("data:text/plain;base64,abcde", "not valid base64"),
        ("workspace://123", "AutoGPT platform"),
        ("", "does not exist"),
        ("a\0b", "does not exist"),
        ("x" * 5000, "does not exist"),
    ],
)
async def test_what_is_not_a_file(file, cause):
    with pytest.raises(ValueError, match=cause):
        await store(file)


async def test_the_context_and_format_are_checked():
    for context in (ExecutionContext(user_id="u"), ExecutionContext(graph_exec_id="g")):
        with pytest.raises(ValueError, match="graph_exec_id and a user_id"):
            await store(PNG, context=context)
    with pytest.raises(ValueError, match="for_block_output"):
        await store(PNG, "for_fun")


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/a/my%20photo.jpg?size=2", "my photo.jpg"),
        ("/photo", "photo.png"),
        ("/", "file.png"),
        ("/%2E%2E", "file.png"),
        ("/..%2F..%2Fa%3A%0A.txt", ".._.._a__.txt"),
        (f"/{'é' * 300}.pdf", f"{'é' * 98}.pdf"),
    ],
)
async def test_a_download_is_named_after_its_url(serve, folder, path, name):
    site = serve(reply(body=b"picture", Content_Type="image/png; q=1"))
    assert await store(site.url + path) == name
    assert (folder / name).read_bytes() == b"picture"


async def test_a_download_replaces_no_other_file(serve, folder):
    url = serve(reply(body=b"one"), reply(body=b"one"), reply(body=b"two")).url + "/a.txt"
    first, same, other = [await store(url) for _ in range(3)]
    assert first == same == "a.txt"
    assert [(folder / name).read_bytes() for name in (first, other)] == [b"one", b"two"]


async def test_a_download_is_guarded(serve, monkeypatch):
    site = serve()
    monkeypatch.delenv("BLOCKHOST_ALLOW_HOST")
    with pytest.raises(AddressRefused):
        await store(site.url)


async def test_nothing_outside_the_folder_is_read_or_written(serve, folder, tmp_path):
    outside = tmp_path / "private.txt"
    outside.write_text("private")
    (folder / "link.txt").symlink_to(outside)
    (folder / "up").symlink_to(tmp_path)
    for name in ("link.txt", "up/private.txt", "../../private.txt", str(outside)):
        with pytest.raises(ValueError, match="does not exist"):
            await store(name, "for_external_api")
        with pytest.raises(ValueError, match="outside"):
            get_exec_file_path(CONTEXT.graph_exec_id, name)
    assert await store(serve().url + "/link.txt") != "link.txt"
    assert outside.read_text() == "private"


async def test_a_file_that_a_block_wrote_is_found():
    path = get_exec_file_path(CONTEXT.graph_exec_id, "clip_12:00.mp4")
    Path(path).write_bytes(b"hi")
    for name in ("clip_12:00.mp4", path):
        assert await store(name, "for_block_output") == "data:video/mp4;base64,aGk="


async def test_limits(serve, folder, monkeypatch):
    monkeypatch.setattr(files, "max_file_bytes", lambda: 3)
    monkeypatch.setattr(files, "MAX_FOLDER_BYTES", 5)
    for file in ("data:;base64,YWJjZA==", serve(reply(body=b"abcd")).url):
        with pytest.raises(ValueError, match="limit of 3"):
            await store(file)
    await store("data:;base64,YWJj")
    with pytest.raises(ValueError, match="limit of 5"):
        await store("data:;base64,YWJj")
    assert len(list(folder.iterdir())) == 1


async def test_the_file_limit_is_a_setting(monkeypatch):
    over_one_mib = "data:;base64," + "AAAA" * 350_000
    monkeypatch.setenv("APP_ENV", "not one that Config knows")
    await store(over_one_mib)
    monkeypatch.setenv("MAX_FILE_SIZE_MB", "1")
    with pytest.raises(ValueError, match="limit of 1,048,576"):
        await store(over_one_mib)
    monkeypatch.setenv("MAX_FILE_SIZE_MB", "plenty")
    with pytest.raises(ValueError, match="MAX_FILE_SIZE_MB must be a whole number"):
        await store(over_one_mib)


async def test_resolving_leaves_plain_text_alone():
    how = {"return_format": "for_local_processing"}
    assert await resolve_media_content("file-id-7", CONTEXT, **how) == "file-id-7"
    assert (await resolve_media_content(PNG, CONTEXT, **how)).endswith(".png")


def test_types():
    assert parse_data_uri("data:Image/PNG;base64,AAAA") == ("image/png", "AAAA")
    assert parse_data_uri("data:text/plain,hello") is parse_data_uri("a.png") is None
    assert get_mime_type(PNG) == get_mime_type("https://example.com/A.PNG?v=1.2") == "image/png"
    assert get_mime_type("notes") == "application/octet-stream"
