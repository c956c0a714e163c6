package blockhost.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** Children that misbehave. The conformance table starts and stops a real host. */
@Timeout(120)
class HostTest {
  @Test
  void aMissingProgramIsNamedWithTheRemedy() {
    String message = failure(Host.builder().command("/nonexistent/blockhost"));
    assertTrue(message.matches(".*/nonexistent/blockhost.*PATH.*"), message);
  }

  @Test
  void aChildThatExitsIsReportedWithItsStatusAndItsLog() {
    assertEquals(
        "the host exited with status 2 before it was ready\n"
            + "[serve][--exit-with-stdin][--listen=unix:a b]",
        failure(script("printf '[%s]' \"$@\" >&2; exit 2", "--listen=unix:a b")));
  }

  @Test
  void aChildThatIsNeverReadyIsGivenUpAndKilled() {
    String message = failure(script("exec sleep 600").timeout(Duration.ofMillis(50)));
    assertEquals("the host was not ready after 50 ms", message);
    assertEquals(0, ProcessHandle.current().children().count());
  }

  @Test
  void otherOutputIsPassedOverAndAChildThatWillNotStopIsKilled() {
    String ready = "'{\"ready\": true, \"listen\": [\"unix:x\"], \"pid\": '$$'}'";
    Host host = script("echo null; echo hi; echo " + ready + "; exec sleep 600").start();
    assertEquals("unix:x", host.address());
    ProcessHandle child = ProcessHandle.of(host.pid()).orElseThrow();
    host.stop(Duration.ofMillis(50));
    assertFalse(child.isAlive());
    host.close();
  }

  private static Host.Builder script(String source, String... args) {
    return Host.builder(args).command("sh", "-c", source, "sh").onLog(line -> {});
  }

  private static String failure(Host.Builder builder) {
    return assertThrows(StartException.class, builder::start).getMessage();
  }
}
