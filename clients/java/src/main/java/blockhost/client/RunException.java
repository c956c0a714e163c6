package blockhost.client;

import blockhost.v1.ErrorFrame;
import blockhost.v1.Usage;
import blockhost.v1.Violation;
import java.time.Duration;
import java.util.List;
import java.util.Optional;

/** The host accepted the run, and it failed. Branch on {@link #code}, never on the message. */
public final class RunException extends ClientException {
  private static final long serialVersionUID = 1L;

  private final ErrorFrame frame;
  private final String runId;

  /** Public so that tests of your own code can make one. */
  public RunException(ErrorFrame frame, String runId) {
    super(frame.getMessage(), null);
    this.frame = frame;
    this.runId = runId;
  }

  public ErrorCode code() {
    return ErrorCode.of(frame.getCode());
  }

  /** The id in the host's log. */
  public String runId() {
    return runId;
  }

  /** The class name of the Python exception, or the empty string. */
  public String exceptionType() {
    return frame.getExceptionType();
  }

  /** What is wrong with the input or the output. */
  public List<Violation> violations() {
    return frame.getViolationsList();
  }

  /** Whether the cause is transient. */
  public boolean retryable() {
    return frame.getRetryable();
  }

  /** How long to wait before a retry, if the cause said so. */
  public Optional<Duration> retryAfter() {
    var wait = frame.getRetryAfter();
    return frame.hasRetryAfter()
        ? Optional.of(Duration.ofSeconds(wait.getSeconds(), wait.getNanos()))
        : Optional.empty();
  }

  /** False promises that the block did not start, so a retry has no side effect. */
  public boolean blockStarted() {
    return frame.getBlockStarted();
  }

  /** What the run used before it failed. */
  public Usage usage() {
    return frame.getUsage();
  }
}
