package blockhost.client;

import blockhost.v1.Usage;
import java.util.Optional;

/** The outputs of one run. If the run fails, a {@link RunException} is thrown after them. */
public final class RunStream extends CallStream<Output> {
  private volatile FrameReader.End end;

  RunStream(FrameReader<?> reader) {
    super(reader);
  }

  /** The id in the host's log. Present once the host has accepted the run. */
  public Optional<String> runId() {
    return Optional.ofNullable(reader.lastRunId());
  }

  /** What the run used. Present once it has ended. */
  public Optional<Usage> usage() {
    return Optional.ofNullable(end).map(FrameReader.End::usage);
  }

  @Override
  Output read() {
    // Reads past the final frame, because stopping there would cancel a call that is about to end.
    for (var event = reader.next(); event != null; event = reader.next()) {
      if (event instanceof FrameReader.Value value) {
        return value.output();
      }
      end = (FrameReader.End) event;
    }
    if (end.error() != null) {
      throw end.error();
    }
    return null;
  }
}
