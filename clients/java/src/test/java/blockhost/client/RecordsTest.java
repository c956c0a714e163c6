package blockhost.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import blockhost.v1.Usage;
import java.lang.reflect.RecordComponent;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.Test;

class RecordsTest {
  /** A record pattern lists every component in order. An added one would break it. */
  @Test
  void releasedRecordsKeepTheirComponents() {
    assertComponents(BatchResult.class, "index", "result", "error");
    assertComponents(Catalog.class, "blocks", "loadFailures");
    assertComponents(Log.class, "level", "message", "time", "run");
    assertComponents(Output.class, "name", "json", "redacted");
    assertComponents(RawJson.class, "text");
    assertComponents(Result.class, "runId", "outputs", "usage");
    assertComponents(RunInfo.class, "runId", "blockId", "index");
  }

  @Test
  void resultSaysWhetherItAttached() {
    var outputs = List.of(new Output("item", "1", false));
    var attached = Result.of("id", outputs, Usage.getDefaultInstance(), true);
    assertTrue(attached.attached());
    assertEquals(outputs, attached.outputs());
    assertTrue(Result.of("id", List.of(), attached.usage(), true).attached());
    assertFalse(Result.of("id", outputs, attached.usage(), false).attached());
  }

  private static void assertComponents(Class<?> type, String... names) {
    var components = Arrays.stream(type.getRecordComponents()).map(RecordComponent::getName);
    assertEquals(List.of(names), components.toList(), type.getName());
  }
}
