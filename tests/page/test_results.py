"""What the page shows of a run."""

import hashlib
import json

from tests.page.blocks.subjects import MARKUP
from tests.page.kit import IN_BROWSER, expect
from tests.support.host import wait_for

pytestmark = IN_BROWSER


def downloaded(visit, button):
    with visit.page.expect_download() as coming:
        visit.button(button).click()
    return coming.value.suggested_filename, coming.value.path().read_bytes()


def test_outputs_and_logs_appear_while_the_block_runs_and_usage_at_its_end(visit, tmp_path):
    page = visit.open("WaitBlock")
    visit.box("/folder").fill(str(tmp_path))
    visit.run("Running")
    expect(visit.values).to_have_text(["first"])
    visit.tab("Logs")
    expect(page.locator(".log")).to_contain_text("waiting for the file")
    (tmp_path / "go").touch()
    expect(page.locator(".usage")).to_contain_text("2 outputs · 3 credits · 1,200 input tokens")
    visit.tab("Outputs")
    expect(visit.values).to_have_text(["first", "second"])


def test_cancel_stops_the_block(visit, tmp_path):
    visit.open("WaitBlock")
    visit.box("/folder").fill(str(tmp_path))
    visit.run("Running")
    expect(visit.values).to_have_text(["first"])
    visit.button("Cancel").click()
    expect(visit.status).to_have_text("Cancelled")
    wait_for((tmp_path / "ended").exists, 90)
    expect(visit.values).to_have_text(["first"])


def test_files_go_in_and_come_out_and_images_are_shown(visit):
    page = visit.open("PictureBlock")
    data = bytes(range(256)) * 4096
    for pointer, content in {"/document": data, "/media": b"media", "/raw": b"raw"}.items():
        with page.expect_file_chooser() as chooser:
            visit.field(pointer).get_by_text("Choose file").click()
        chooser.value.set_files({"name": "a & ü.txt", "mimeType": "text/plain", "buffer": content})
    expect(visit.field("/document")).to_contain_text("a & ü.txt1.0 MiB")
    visit.run()
    digest = hashlib.sha256(data).hexdigest()
    assert visit.sent() == ["a & ü.txt", digest, "data:text/plain;base64,bWVkaWE=", "raw"]
    images = page.locator(".output img")
    expect(images).to_have_count(3)
    for index, width in enumerate([30, 31, 32]):
        expect(images.nth(index)).to_have_js_property("naturalWidth", width)
    assert downloaded(visit, "Download größe.html") == ("größe.html", b"<b>hello</b>")
    assert downloaded(visit, "Download data.bin") == ("data.bin", b"media")


def test_of_50000_outputs_only_those_in_sight_are_drawn(visit):
    page = visit.open("FloodBlock")
    visit.run()
    expect(page.locator(".usage")).to_contain_text("50,002 outputs")
    page.get_by_role("region", name="Outputs").evaluate("list => list.scrollTo(0, 1e9)")
    expect(visit.values.last).to_have_text("49999")
    assert visit.values.count() < 60
    page.get_by_role("region", name="Outputs").evaluate("list => list.scrollTo(0, 0)")
    expect(visit.values.nth(2)).to_have_text("0")
    assert visit.values.count() < 60
    lines = downloaded(visit, "Download as JSON lines")[1].splitlines()
    assert [json.loads(line)["value"] for line in lines[2:]] == list(range(50_000))
    page.get_by_label("Pin", exact=True).select_option("word")
    page.get_by_label("Join as text").check()
    expect(page.locator(".joined")).to_have_text("one two")


def test_a_large_value_is_shown_in_parts_and_copied_whole(visit):
    page = visit.open("EchoBlock")
    visit.box("/value").fill(json.dumps(list(range(20_000))))
    visit.run()
    assert len(visit.values.first.text_content()) < 3000
    page.get_by_text("Show more").click()
    expect(visit.values.first).to_contain_text("9000")
    assert json.loads(visit.copied_by(visit.button("Copy"))) == list(range(20_000))


def test_a_blocks_text_stays_text(visit):
    page = visit.open("MarkupBlock")
    visit.run("Failed")
    for place in (".description", ".label label", ".help", ".value", ".failure pre"):
        expect(page.locator(place).first).to_have_text(MARKUP)
    expect(visit.box("/choice")).to_contain_text(MARKUP)
    expect(page.locator(".block :is(img, b, a)")).to_have_count(0)
    visit.tab("Logs")
    expect(page.locator(".log pre").first).to_have_text(MARKUP)
