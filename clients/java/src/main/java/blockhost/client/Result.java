package blockhost.client;

import blockhost.v1.Usage;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * A finished run.
 *
 * @param runId the id in the host's log
 * @param outputs in the order that the block yielded them
 * @param usage what the run used
 */
public record Result(String runId, List<Output> outputs, Usage usage) {
  public Result {
    outputs = outputs instanceof AttachedOutputs ? outputs : List.copyOf(outputs);
  }

  static Result of(String runId, List<Output> outputs, Usage usage, boolean attached) {
    return new Result(runId, attached ? new AttachedOutputs(outputs) : outputs, usage);
  }

  /** Whether an earlier call with the same idempotency key began the run. Equality ignores it. */
  public boolean attached() {
    return outputs instanceof AttachedOutputs;
  }

  /** The values of each pin that fired, as {@link Output#value()} parses them. */
  public Map<String, List<Object>> pins() {
    Map<String, List<Object>> pins = new LinkedHashMap<>();
    for (Output output : outputs) {
      pins.computeIfAbsent(output.name(), name -> new ArrayList<>()).add(output.value());
    }
    return pins;
  }

  /** The values of one pin, as {@link Output#value(Class)} parses them. Empty if it never fired. */
  public <T> List<T> pin(String name, Class<T> type) {
    return outputs.stream()
        .filter(output -> output.name().equals(name))
        .map(output -> output.value(type))
        .toList();
  }
}
