"""The Java client as a user gets it: installed by Maven, and used by a project elsewhere."""

from tests.clients.drivers import BUILT, CLIENTS, build
from tests.clients.newcomer import (
    assert_example_output,
    fresh_copy,
    prepare_file_example,
    readme_code,
    shell,
)

pytestmark = BUILT

QUICK = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def java(body, folder, **variables):
    """Runs the statements against the built client."""
    assert build("java") is None
    imports = "import blockhost.client.*; import java.nio.file.*; import java.util.*;"
    imports += " import blockhost.v1.RunContext;"
    main = "public static void main(String[] args) throws Exception"
    (folder / "Main.java").write_text(f"{imports} class Main {{ {main} {{ {body} }} }}")
    classpath = (CLIENTS / "java/target/classpath").read_text().strip()
    return shell(f"java {QUICK} Main.java", folder, CLASSPATH=classpath, **variables)


def test_the_readme_installs_the_client_and_runs_the_example(tmp_path):
    fresh_copy("java", tmp_path)
    assert_example_output(shell(readme_code("java", "sh"), tmp_path, MAVEN_OPTS=QUICK))


def test_the_readme_streams_a_result(tmp_path):
    lines = java(readme_code("java", "java"), tmp_path)
    assert lines == ["item one", "index 0", "item 9007199254740993", "index 1"]


def test_the_readme_sends_and_reads_a_file(tmp_path):
    lines = prepare_file_example(tmp_path)
    assert java(readme_code("java", "java", 1), tmp_path) == lines


def test_the_readme_repeats_a_keyed_run(tmp_path):
    lines = java(readme_code("java", "java", 2), tmp_path)
    assert lines == readme_code("java", "text").splitlines()


def test_the_readme_gives_a_run_its_credential(tmp_path, stage):
    body = f"""
        var builder = Client.builder(System.getenv("ADDRESS")).token(System.getenv("TOKEN"));
        Client client = builder.build();
        String secret = "abcdefgh-12345678";
        {readme_code("java", "java", 3)}
        for (RunOptions options : List.of(stored, inline)) {{
          System.out.println(client.run("KeyBlock", Map.of(), options).pins().get("value"));
        }}
    """
    lines = java(body, tmp_path, ADDRESS=stage.host("callers").address, TOKEN=stage.token)
    assert lines == ["[87654321-hgfedcba, [REDACTED]]"] * 2


def test_a_program_ends_though_it_closes_nothing_and_has_a_proxy_set(tmp_path):
    body = """
        System.setProperty("https.proxyHost", "127.0.0.1");
        System.setProperty("https.proxyPort", "1");
        System.setProperty("http.nonProxyHosts", "");
        Host host = Host.start("--listen", "127.0.0.1:0", "--listen", "unix:a b.sock");
        for (String address : List.of(host.address(), "unix:a b.sock")) {
          Client client = Client.builder(address).multiplex(true).build();
          var options = RunOptions.builder().deadline(java.time.Duration.ofHours(1)).build();
          var input = Map.of("items", Collections.nCopies(20_000, 1));
          client.stream("StepThroughListBlock", input, options).iterator().next();
          System.out.println(client.getBlock("TemplateBlock").getName());
        }
    """
    assert java(body, tmp_path) == ["TemplateBlock"] * 2


def test_the_certificate_must_have_the_server_name(tmp_path, stage):
    (tmp_path / "token").write_text(f"\ufeff{stage.token}\r\n", encoding="utf-8")
    body = """
        var builder = Client.builder(System.getenv("ADDRESS")).tlsCa(Path.of(System.getenv("CA")));
        builder.token(Files.readString(Path.of("token")));
        for (String name : List.of("localhost", "other.invalid")) {
          try (Client client = builder.tlsServerName(name).build()) {
            client.listBlocks();
            System.out.println("OK");
          } catch (CallException e) {
            System.out.println(e.status());
          }
        }
    """
    lines = java(
        body, tmp_path, ADDRESS=stage.host("tls").address, CA=stage.names["shared"] / "ca.pem"
    )
    assert lines == ["OK", "UNAVAILABLE"]
