package blockhost.client;

import blockhost.v1.LogLevel;
import blockhost.v1.RunContext;
import blockhost.v1.RunRequest;
import java.time.Duration;
import java.util.Map;
import java.util.Objects;
import java.util.function.Consumer;

/**
 * The settings of a run or a batch. Immutable, so calls may share one. Printing it shows no secret.
 *
 * <p>Callbacks run on the thread that reads the stream, in the stream's order. If one throws, the
 * call is cancelled and the reader gets that exception.
 */
public final class RunOptions {
  static final RunOptions DEFAULTS = builder().build();

  final RunRequest request;
  final Duration deadline;
  final String traceparent;
  final Consumer<RunInfo> onStarted;
  final Consumer<Log> onLog;
  final Consumer<RunInfo> onHeartbeat;

  private RunOptions(Builder builder) {
    request = builder.request.build();
    deadline = builder.deadline;
    traceparent = builder.traceparent;
    onStarted = builder.onStarted;
    onLog = builder.onLog;
    onHeartbeat = builder.onHeartbeat;
  }

  public static Builder builder() {
    return new Builder();
  }

  /** Whether the run has a key that counts. The host ignores that of a run that only validates. */
  boolean hasKey() {
    return !request.getIdempotencyKey().isEmpty() && !request.getValidateOnly();
  }

  /** Every setting is optional. */
  public static final class Builder {
    private final RunRequest.Builder request = RunRequest.newBuilder();
    private Duration deadline;
    private String traceparent = "";
    private Consumer<RunInfo> onStarted = run -> {};
    private Consumer<Log> onLog = log -> {};
    private Consumer<RunInfo> onHeartbeat = run -> {};

    private Builder() {}

    /** Gives the block's credential field the stored credential with this id. */
    public Builder credential(String field, String id) {
      request.putCredentials(field, id);
      return this;
    }

    /**
     * Gives the block's credential field a secret that the host uses for this run and never stores.
     *
     * @param credential the keys {@code provider} and {@code type}, and the fields of that type
     */
    public Builder inlineCredential(String field, Map<String, ?> credential) {
      request.putInlineCredentials(field, Json.writeSecret(credential));
      return this;
    }

    /**
     * Runs the block at most once for this key. The run then outlives its call, and the client
     * resumes after a lost connection. Only {@link Client#cancelRun} cancels it. In a batch, item N
     * has the key {@code KEY/N}.
     */
    public Builder idempotencyKey(String key) {
      request.setIdempotencyKey(key);
      return this;
    }

    /** Leaves out this many outputs from the start of a run that has a key. */
    public Builder skipOutputs(long count) {
      request.setSkipOutputs(count);
      return this;
    }

    /** The W3C trace context of the parent of the run's span. */
    public Builder traceparent(String traceparent) {
      if (!traceparent.matches("[ -~]*")) {
        throw new IllegalArgumentException("a traceparent must be one line of printable ASCII");
      }
      this.traceparent = traceparent;
      return this;
    }

    /** Your own ids for the run. The host generates the ids that are missing. */
    public Builder context(RunContext context) {
      request.setContext(context);
      return this;
    }

    /** Ends the run with {@link ErrorCode#TIMEOUT}. In a batch it applies to each item. */
    public Builder timeout(Duration timeout) {
      request.setTimeout(toWire(timeout));
      return this;
    }

    /**
     * The gRPC deadline, counted from the first read, retries included. It leaves the outcome
     * unknown, so prefer {@link #timeout}.
     */
    public Builder deadline(Duration deadline) {
      this.deadline = Objects.requireNonNull(deadline);
      return this;
    }

    /** Lets a sensitive action go ahead. */
    public Builder approved(boolean approved) {
      request.setApproved(approved);
      return this;
    }

    /** Checks the input and the credentials, and does not run the block. */
    public Builder validateOnly(boolean validateOnly) {
      request.setValidateOnly(validateOnly);
      return this;
    }

    /** Ends the run with {@link ErrorCode#SCHEMA_MISMATCH} unless this is the block's digest. */
    public Builder schemaDigest(String digest) {
      request.setSchemaDigest(digest);
      return this;
    }

    /** Called when the host has accepted the run, and not again when the call resumes. */
    public Builder onStarted(Consumer<RunInfo> callback) {
      onStarted = Objects.requireNonNull(callback);
      return this;
    }

    /** Called for the block's logs and prints from this level up. */
    public Builder onLog(System.Logger.Level level, Consumer<Log> callback) {
      request.setLogLevel(
          switch (level) {
            case ALL, TRACE, DEBUG -> LogLevel.LOG_LEVEL_DEBUG;
            case INFO -> LogLevel.LOG_LEVEL_INFO;
            case WARNING -> LogLevel.LOG_LEVEL_WARNING;
            case ERROR -> LogLevel.LOG_LEVEL_ERROR;
            case OFF -> LogLevel.LOG_LEVEL_UNSPECIFIED;
          });
      onLog = Objects.requireNonNull(callback);
      return this;
    }

    /** Called after this much silence, while the run goes on. */
    public Builder onHeartbeat(Duration interval, Consumer<RunInfo> callback) {
      request.setHeartbeatInterval(toWire(interval));
      onHeartbeat = Objects.requireNonNull(callback);
      return this;
    }

    public RunOptions build() {
      return new RunOptions(this);
    }

    // Java keeps the sign in the seconds alone, and protobuf wants it in both parts.
    private static com.google.protobuf.Duration toWire(Duration duration) {
      int sign = duration.isNegative() ? -1 : 1;
      return com.google.protobuf.Duration.newBuilder()
          .setSeconds(sign * duration.abs().getSeconds())
          .setNanos(sign * duration.abs().getNano())
          .build();
    }
  }
}
