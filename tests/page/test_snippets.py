"""Each "Copy as" snippet is taken from the clipboard and run against the host."""

import json
import sys

import pytest

from tests.clients.drivers import CLIENTS, build, make
from tests.clients.newcomer import readme_code, shell
from tests.clients.test_java import QUICK
from tests.page.kit import IN_BROWSER, TOKEN, Visit, expect
from tests.support.host import Host
from tests.support.pages import fenced, run_script

pytestmark = IN_BROWSER

LANGUAGES = ["curl", "CLI", "Go", "TypeScript", "Java", "Python"]
TEXT = '\'a\' "b" """ \\ \\n \\u0041 \n\r\t\0 $HOME ${x} $(id) `id` %s */ é 😀 \u2028\ufeff\nJSON\n'
VALUE = {
    TEXT: [TEXT, "", None, True],
    "__proto__": {"numbers": [9007199254740993, -(10**30), 1.0, 0.1, 1e300]},
    # This is more than one argument of a command, or one constant in Java, can hold.
    "long": '\\"é' * 30_000,
}


@pytest.fixture(scope="module")
def project(tmp_path_factory, folder):
    """A folder in which each client is installed, and which has the host's authority for Java."""
    made = tmp_path_factory.mktemp("snippets")
    shell("go mod init trial\n" + readme_code("go", "sh"), made, CLONE=CLIENTS.parent)
    assert make(CLIENTS / "typescript", "build") is None
    (made / "node_modules").mkdir()
    (made / "node_modules/blockhost-client").symlink_to(CLIENTS / "typescript")
    assert build("java") is None
    store = "-keystore trusted -storepass trusted"
    shell(f"keytool -importcert -noprompt -file {folder / 'ca.pem'} {store}", made)
    return made


def outputs_of(language, snippet, project, **variables):
    """Runs the snippet, and returns the values that it prints."""
    trust = "-Djavax.net.ssl.trustStore=trusted -Djavax.net.ssl.trustStorePassword=trusted"
    name, command = {
        "curl": ("call.sh", "sh"),
        "CLI": ("call.sh", "sh"),
        "Go": ("main.go", 'test -z "$(gofmt -l main.go)"; go run -ldflags=-w'),
        "TypeScript": ("main.mjs", "node"),
        "Java": ("Main.java", f"java {QUICK} {trust} -Dfile.encoding=UTF-8"),
        "Python": ("main.py", sys.executable),
    }[language]
    (project / name).write_text(snippet, encoding="utf-8")
    classpath = (CLIENTS / "java/target/classpath").read_text().strip()
    variables |= {"CLASSPATH": classpath, "no_proxy": "127.0.0.1"}
    shell(f"{command} {name} > printed", project, **variables)
    printed = (project / "printed").read_text(encoding="utf-8")
    if language == "curl":
        return [output["value"] for output in json.loads(printed)["outputs"]]
    return [json.loads(line.partition(" ")[2]) for line in printed.split("\n")[:-1]]


def test_snippets_send_any_text_and_number_with_tls_a_token_and_a_credential(
    visit, project, folder
):
    visit.open("SendBlock")
    visit.box("/credentials").select_option("own-key")
    logins = [{"user": "ada", "password": "hush-567890"}]
    visit.json_box().fill(json.dumps({"value": VALUE, "pin": "hush-1234", "logins": logins}))
    trusting = ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"]
    variables = dict.fromkeys([*trusting, "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"], folder / "ca.pem")
    for language in LANGUAGES:
        snippet = visit.snippet(language)
        assert "hush" not in snippet and TOKEN not in snippet, language
        filled_in = snippet.replace("<secret>", "abc")
        values = outputs_of(language, filled_in, project, BLOCKHOST_TOKEN=TOKEN, **variables)
        assert json.dumps(values) == json.dumps([["own-key", [3, 3], VALUE]]), language


def test_the_steps_of_the_manual_and_their_snippets(browser, project, tmp_path):
    *before, serving = fenced("docs/page.md", "sh")[0].splitlines()
    run_script("\n".join(before), tmp_path)
    command, *paths = serving.removeprefix("blockhost ").split()
    with (
        Host(*paths, "--http-listen=127.0.0.1:0", verb=command, cwd=tmp_path) as host,
        Visit(browser, host.ready["ui"]) as visit,
    ):
        visit.open().get_by_role("link", name="GreetBlock").click()
        visit.button("Fill in fixture").click()
        visit.run()
        expect(visit.values).to_have_text(["Hello, world!"])
        visit.box("/name").fill(TEXT.replace("\r", ""))
        for language in LANGUAGES:
            values = outputs_of(language, visit.snippet(language), project)
            assert values == ["Hello, {}!".format(TEXT.replace("\r", ""))], language
        host.stop()
        expect(visit.page.get_by_role("alert")).to_contain_text("The host does not answer.")
