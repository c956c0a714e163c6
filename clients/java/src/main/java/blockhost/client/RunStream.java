package blockhost.client;

import blockhost.v1.Usage;
import java.util.Optional;

/** The outputs of one run. If the run fails, a {@link RunException} is thrown after them. */
public final class RunStream extends CallStream<Output> {
  private final RunFrames run;

  RunStream(RunReader reader) {
    super(reader);
    run = reader.run;
  }

  /** The id in the host's log. Present once the host has accepted the run. */
  public Optional<String> runId() {
    return run.started() ? Optional.of(run.runId()) : Optional.empty();
  }

  /**
   * Whether an earlier call with the same idempotency key began the run. False until the host has
   * accepted this call.
   */
  public boolean attached() {
    return run.attached();
  }

  /** What the run used. Present once it has ended. */
  public Optional<Usage> usage() {
    return Optional.ofNullable(run.usage());
  }
}
