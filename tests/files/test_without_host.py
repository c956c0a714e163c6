"""`File` in fixtures, in `blockhost.testing` and in `Block.execute`."""

import gc
import pickle

import pytest

from blockhost import BlockInputError, BlockOutputError, File
from blockhost.testing import RunError, run_block
from tests.files.blocks.filing import Inspect, Make, Nest, OnlyPdf, Page
from tests.support.files import UNKNOWN, on_disk


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.setenv("BLOCKHOST_SCRATCH_DIR", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


async def through_testing(block, data):
    return [value for _, value in (await run_block(block, data)).pairs]


async def through_execute(block, data):
    return [value async for _, value in block().execute(data)]


both = pytest.mark.parametrize("run", [through_testing, through_execute])


@both
@pytest.mark.parametrize("form", [lambda path: path, File.from_path])
async def test_a_block_works_on_a_copy(run, form, tmp_path):
    (path := tmp_path / "a.txt").write_text("abc")
    _, changed = await run(Inspect, {"file": form(path), "do": "scribble"})
    assert (path.read_text(), changed) == ("abc", File.from_bytes(b"Xbc", name="a.txt"))


@both
async def test_outputs_outlast_the_run_but_not_their_objects(run, scratch):
    files = await run(Make, {"do": "reuse"})
    assert [file.path.read_text() for file in files] == ["one", "two"]
    del files
    gc.collect()
    assert "page.txt" not in on_disk(scratch)


@both
async def test_nested_files_and_validators(run):
    scan = File.from_bytes(b"%PDF", name="a.pdf")
    pages, _, cover = await run(
        Nest, {"pages": [{"scan": scan}, Page(scan=scan)], "cover": "data:,c"}
    )
    assert [page.scan for page in pages] == [scan, scan]
    assert cover.path.read_text() == "c"
    assert await run(OnlyPdf, {"files": [scan, "data:,%25PDF"]}) == [2]


@pytest.mark.parametrize("source", [UNKNOWN, "file:///a.txt"])
async def test_what_needs_a_host_says_so(source):
    with pytest.raises(RunError, match=r"INVALID_INPUT.*only a host"):
        await through_testing(Inspect, {"file": source})
    with pytest.raises(BlockInputError, match="only a host"):
        await through_execute(Inspect, {"file": source})


async def test_a_path_as_text_is_no_output():
    with pytest.raises(BlockOutputError, match=r"File\.from_path"):
        await through_execute(Make, {"do": "string"})


def test_a_file_object(tmp_path):
    file = File.from_bytes("\ufeffé\r\n".encode(), name="../a.csv")
    assert (file.name, file.media_type, file.size) == ("../a.csv", "text/csv", 7)
    with file.open("r") as text, open(file, "rb") as raw:
        assert (text.read(), len(raw.read()), file.path.suffix) == ("é\n", 7, ".csv")
    assert pickle.loads(pickle.dumps(file)) == file != File.from_bytes(bytes(7), name="../a.csv")
    assert Page(scan=file).model_dump(mode="json")["scan"] == file.path.as_uri()
    with pytest.raises(FileNotFoundError, match="is not a file"):
        File.from_path(tmp_path)
    with pytest.raises(TypeError, match="takes bytes"):
        File.from_bytes("text")
    with pytest.raises(ValueError, match="not a media type"):
        File.from_bytes(b"", media_type="pdf")
    with pytest.raises(TypeError, match="from_path"):
        File("a.txt")
