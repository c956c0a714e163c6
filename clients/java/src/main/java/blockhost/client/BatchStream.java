package blockhost.client;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;

/** The results of a batch, each when its item ends, in any order. */
public final class BatchStream extends CallStream<BatchResult> {
  private final Map<Integer, List<Output>> collected = new HashMap<>();

  BatchStream(FrameReader<?> reader) {
    super(reader);
  }

  @Override
  BatchResult read() {
    var event = reader.next();
    while (event instanceof FrameReader.Value value) {
      collected.computeIfAbsent(value.run().index(), i -> new ArrayList<>()).add(value.output());
      event = reader.next();
    }
    if (!(event instanceof FrameReader.End end)) {
      return null;
    }
    int index = end.run().index();
    List<Output> outputs = Objects.requireNonNullElse(collected.remove(index), List.of());
    Optional<RunException> error = Optional.ofNullable(end.error());
    error.ifPresent(failure -> failure.keep(outputs));
    return new BatchResult(index, new Result(end.run().runId(), outputs, end.usage()), error);
  }
}
