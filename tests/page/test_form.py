"""The form sends exactly what was typed, and shows what the host says about it."""

import json

from tests.page.blocks.subjects import ORDER
from tests.page.kit import IN_BROWSER, expect

pytestmark = IN_BROWSER


def test_every_kind_of_field_reaches_the_block(visit):
    page, box, field = visit.open("OrderBlock"), visit.box, visit.field
    expect(box("/order_id")).to_have_attribute("placeholder", "1042")
    expect(page.locator(".label label").first).to_have_text("Order Id")
    expect(field("/note")).to_contain_text("Fill in Order Id first.")
    expect(field("/speed")).to_be_hidden()
    expect(field("/internal")).to_have_count(0)

    box("/order_id").press_sequentially("18446744073709551617")
    expect(field("/note")).not_to_contain_text("Fill in")
    box("/note").fill("two\nlines")
    box("/address/city").fill("Oslo")
    for item in ("fig", "plum", "pear"):
        field("/lines").get_by_text("Add item").click()
        expect(field("/lines").locator("textarea").nth(-2)).to_be_focused()
        page.keyboard.type(item)
    visit.button("Move item 3 up").click()
    visit.button("Remove item 1").click()
    box("/payment/number").fill("4111")
    field("/payment").get_by_label("Type").select_option("Invoice")
    box("/payment/days").fill("14")

    page.get_by_text("Advanced").click()
    box("/speed").select_option("fast")
    box("/gift").uncheck()
    field("/labels").get_by_text("Add entry").click()
    field("/labels").get_by_label("Key", exact=True).fill("a.b/c")
    page.keyboard.press("Tab")
    expect(box("/labels/a.b~1c")).to_be_focused()
    page.keyboard.type("9007199254740993")
    field("/size").get_by_label("Type").select_option("text")
    box("/size").fill("12")
    field("/place").get_by_text("Fill in").click()
    box("/place/0").fill("59.9")
    box("/place/1").fill("10.0")
    field("/part").get_by_text("Fill in").click()
    box("/part/name").fill("box")
    field("/part").get_by_text("Add item").click()
    box("/part/parts/0/name").fill("lid")
    field("/tags").get_by_text("Change").click()
    field("/tags").get_by_text("Add item").click()
    box("/tags/1").fill("true")
    box("/greeting").fill("x")
    box("/greeting").fill("")
    visit.run()
    assert visit.sent() == {
        "order_id": 18446744073709551617,
        "note": "two\nlines",
        "address": {"city": "Oslo"},
        "lines": [{"item": "pear"}, {"item": "plum"}],
        "payment": {"kind": "invoice", "days": 14},
        "speed": "fast",
        "gift": False,
        "labels": {"a.b/c": 9007199254740993},
        "size": "12",
        "place": [59.9, 10.0],
        "part": {"name": "box", "parts": [{"name": "lid"}]},
        "tags": ["new", "true"],
        "greeting": "",
    }

    for name in ("Greeting", "Part", "Labels", "Tags"):
        visit.button(f"Reset {name}").click()
    field("/payment").get_by_label("Type").select_option("Card")
    left = json.loads(visit.json_box().input_value())
    assert left["payment"] == {"kind": "card", "number": "4111"}
    assert not {"greeting", "part", "labels", "tags"} & set(left)


def test_one_click_fills_in_the_fixture_and_violations_appear_at_their_fields(visit):
    page = visit.open("OrderBlock")
    visit.box("/order_id").fill("7")
    visit.button("Fill in fixture").click()
    visit.button("Undo").click()
    expect(visit.box("/order_id")).to_have_value("7")
    visit.button("Fill in fixture").click()
    expect(visit.box("/order_id")).to_have_value("9007199254740993")
    visit.run()
    assert visit.sent() == ORDER

    visit.box("/lines/1/count").fill("0")
    visit.box("/labels/a.b~1c").fill("many")
    page.get_by_text("Advanced").click()
    visit.run("Failed")
    expect(visit.field("/lines/1/count")).to_contain_text("greater than or equal to 1")
    expect(visit.field("/labels/a.b~1c").get_by_text("valid integer")).to_be_visible()
    expect(page.locator(".violation")).to_have_count(2)
    visit.button("/lines/1/count").click()
    expect(visit.box("/lines/1/count")).to_be_focused()
    visit.box("/lines/1/count").fill("3")
    expect(page.locator(".violation")).to_have_count(1)
    visit.box("/labels/a.b~1c").fill("3")
    visit.run("The input is valid", button="Validate")


def test_numbers_keep_their_digits_between_the_json_view_the_form_and_the_output(visit):
    page = visit.open("EchoBlock")
    value = '{"2": 123456789012345678901234567890, "__proto__": [1.0, -9007199254740993]}'
    visit.json_box().fill('{"value": ' + value)
    expect(page.locator(".violation")).to_be_visible()
    expect(visit.button("Run")).to_be_disabled()
    visit.json_box().fill('{"value": ' + value + "}")
    visit.tab("Form")
    assert visit.box("/value").input_value().split() == [
        *["{", '"2":', "123456789012345678901234567890,"],
        *['"__proto__":', "[1.0,", "-9007199254740993]", "}"],
    ]
    page.reload()
    visit.run()
    assert "".join(visit.values.first.text_content().split()) == value.replace(" ", "")


def test_a_long_list_is_edited_as_json(visit):
    visit.open("OrderBlock")
    lines = [{"item": f"item {number}"} for number in range(2000)]
    visit.json_box().fill(json.dumps({**ORDER, "lines": lines}))
    visit.tab("Form")
    expect(visit.field("/lines").locator("textarea")).to_have_count(1)
    assert json.loads(visit.box("/lines").input_value()) == lines


def test_credentials_secrets_and_approval(visit):
    page = visit.open("SendBlock")
    offered = visit.box("/credentials").locator("option")
    owned = "own-key (mail, api_key, owned by o'Hara é)"
    expect(offered).to_have_text(["Choose…", "mail-key (mail, api_key)", owned])
    visit.box("/credentials").select_option("own-key")
    page.reload()
    expect(visit.field("/credentials")).to_contain_text("The run is for the user o'Hara é.")
    visit.run("The input is valid", button="Validate")
    visit.box("/by").select_option("c")
    for source in ("blockhost vault set", "configuration file"):
        expect(visit.field("/credentials")).to_contain_text(source)
    visit.box("/by").select_option("b")
    expect(offered).to_have_text(["Choose…", "own-key (does not fit)", "chat-key (chat, api_key)"])
    visit.box("/credentials").select_option("chat-key")
    expect(visit.field("/credentials")).not_to_contain_text("The run is for")
    visit.box("/pin").fill("hush-1234")
    page.get_by_text("Advanced").click()
    visit.button("Add item").click()
    visit.box("/logins/0/user").fill("ada")
    visit.box("/logins/0/password").fill("hush-567890")
    for pointer in ("/pin", "/logins/0/password"):
        expect(visit.box(pointer)).to_have_attribute("type", "password")

    text = visit.json_box().input_value()
    assert "hush" not in text
    visit.json_box().fill(text.replace("ada", "bob"))
    stored = page.evaluate("JSON.stringify(sessionStorage)")
    assert "hush" not in stored and "logins" in stored

    runs = []
    page.on("request", lambda request: request.method == "POST" and runs.append(request))
    visit.button("Run").click()
    expect(visit.button("Do not run")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    visit.button("Run").click()
    visit.run(button="Approve and run")
    assert visit.sent() == ["chat-key", [9, 11], None]
    assert len(runs) == 1
