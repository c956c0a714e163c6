"""The catalogue, edits, the token, the keyboard and the screen."""

import pytest

from tests.page.kit import IN_BROWSER, TOKEN, Visit, expect

pytestmark = IN_BROWSER

EDITED = """\
from pydantic import SecretStr, create_model
from blockhost import BlockSchemaInput
from .subjects import SubjectBase

class EditedBlock(SubjectBase):
    class Input(BlockSchemaInput):
        {}
"""
MANY = """\
from types import SimpleNamespace
from blockhost import BlockCategory
from .subjects import SubjectBase

for number in range(500):
    name, category = f"Many{number}Block", list(BlockCategory)[number % 10]
    options = SimpleNamespace(description=f"Knows fact-{number}-well.", categories={category})
    globals()[name] = type(name, (SubjectBase,), {"options": options, "__module__": __name__})
"""


@pytest.fixture
def save(folder, visit):
    """Writes a file among the host's blocks. Afterwards, waits until the host has dropped it."""
    file = folder / "blocks/edited.py"

    def write(text):
        (folder / "next").write_text(text)
        (folder / "next").replace(file)

    yield write
    file.unlink()
    page = visit.open()
    page.get_by_role("searchbox").fill("")
    expect(page.locator("nav li")).to_have_count(7)
    expect(page.locator(".failures")).to_have_count(0)


def test_an_edit_shows_the_new_schema_or_the_error_and_keeps_what_was_typed(visit, save):
    page = visit.open("EditedBlock")
    expect(page.get_by_text("No block is called EditedBlock")).to_be_visible()
    login = "login: create_model('Login', {}=(SecretStr, ''))"
    save(EDITED.format("name: str; count: int; old: str; " + login.format("password")))
    visit.box("/login/password").fill("hush-1234")
    visit.box("/name").fill("Ada")
    visit.box("/count").fill("9007199254740993")
    visit.box("/old").fill("kept")

    save(EDITED.format("name: str = = 1"))
    expect(page.locator(".failures")).to_contain_text("edited.py:7")
    expect(page.locator(".failures")).to_contain_text("SyntaxError")
    expect(visit.box("/name")).to_have_value("Ada")

    save(EDITED.format("name: str; count: int; new: bool; " + login.format("renamed")))
    visit.box("/new").check()
    expect(page.locator(".failures")).to_have_count(0)
    assert "hush" not in visit.snippet("curl")
    visit.run()
    assert visit.sent() == {"name": "Ada", "count": 9007199254740993, "new": True, "login": {}}

    save(EDITED.format("name: list[str]; old: str"))
    expect(visit.box("/old")).to_have_value("kept")
    expect(visit.box("/name")).to_have_value("Ada")


def test_500_blocks_are_searched_and_one_is_run_by_keyboard_alone(visit, save):
    page = visit.open()
    save(MANY)
    links, keys = page.locator("nav li a"), page.keyboard
    expect(links).to_have_count(507)
    expect(page.locator('nav li a[tabindex="0"]')).to_have_count(1)
    keys.press("/")
    keys.type("KNOWS fact-423-")
    expect(links).to_have_text(["Many423Block"])
    keys.press("Control+a")
    keys.type("multimedia")
    expect(page.locator("nav h2")).to_have_text(["Multimedia 1"])
    keys.press("Control+a")
    keys.type("echo")
    expect(links).to_have_text(["EchoBlock"])
    keys.press("ArrowDown")
    keys.press("Enter")
    expect(page.get_by_role("heading", name="EchoBlock")).to_be_focused()
    keys.press("Tab")
    keys.press("ArrowRight")
    expect(page.get_by_label("Input as JSON")).to_be_visible()
    keys.press("ArrowLeft")
    keys.press("Tab")
    keys.press("Tab")
    keys.type("a/b")
    keys.press("Control+Enter")
    expect(visit.values).to_have_text(["a/b"])


def test_it_asks_for_a_token(browser, host):
    with Visit(browser, host.ready["ui"]) as visit:
        page = visit.open("EchoBlock")
        page.get_by_label("Token").fill("a-wrong-token")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("The host did not accept that token.")
        page.get_by_label("Token").fill(f" {TOKEN} ")
        page.keyboard.press("Enter")
        expect(visit.button("Run")).to_be_visible()
        page.reload()
        expect(visit.button("Run")).to_be_visible()
        assert TOKEN not in page.url + page.evaluate("JSON.stringify(localStorage)")


def test_it_fits_a_narrow_screen_and_follows_the_theme(visit):
    page = visit.open()
    page.set_viewport_size({"width": 340, "height": 640})
    page.get_by_role("link", name="OrderBlock").click()
    visit.button("Fill in fixture").click()
    visit.run()
    expect(visit.values.first).to_be_in_viewport()
    visit.tab("Copy as")
    expect(page.locator(".snippet")).to_be_visible()
    beyond = "all => all.filter(one => one.getBoundingClientRect().right > innerWidth).length"
    assert page.locator("main *").evaluate_all(beyond) == 0
    for theme, colour in {"light": "rgb(245, 246, 248)", "dark": "rgb(18, 20, 24)"}.items():
        page.emulate_media(color_scheme=theme)
        expect(page.locator("body")).to_have_css("background-color", colour)
    page.get_by_role("link", name="All blocks").click()
    expect(page.get_by_role("searchbox")).to_be_visible()
