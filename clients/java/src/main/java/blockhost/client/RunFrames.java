package blockhost.client;

import blockhost.v1.Frame;
import blockhost.v1.LogFrame;
import blockhost.v1.OutputFrame;
import blockhost.v1.StartedFrame;
import blockhost.v1.Usage;
import java.lang.System.Logger.Level;
import java.time.Instant;

/** Follows the frames of one run. One thread feeds it, and any thread may ask what it knows. */
final class RunFrames {
  private final RunOptions options;
  private volatile RunInfo info;
  private volatile boolean started;
  private volatile boolean attached;
  private volatile Usage usage;
  private RunException error;
  private StringBuilder pieces; // The text so far of a split value, or null.

  RunFrames(RunOptions options, int index) {
    this.options = options;
    info = new RunInfo("", "", index);
  }

  /** Whether the frame starts a run whose id is not this one. */
  static boolean startsAnother(Frame frame, String runId) {
    return frame.hasStarted() && !frame.getStarted().getRunId().equals(runId);
  }

  boolean started() {
    return started;
  }

  /** Empty until the run has started. */
  String runId() {
    return info.runId();
  }

  boolean attached() {
    return attached;
  }

  /** Null until the run has ended. */
  Usage usage() {
    return usage;
  }

  /** Null unless the run has failed. */
  RunException error() {
    return error;
  }

  void dropPieces() {
    pieces = null;
  }

  /** Takes the next frame, and returns the output that it completes, or null. */
  Output read(Frame frame) {
    switch (frame.getKindCase()) {
      case OUTPUT -> {
        return join(frame.getOutput());
      }
      case DONE -> {
        if (pieces != null) {
          throw new IncompleteException("the run ended in the middle of a value");
        }
        usage = frame.getDone().getUsage();
      }
      case ERROR -> {
        error = new RunException(frame.getError(), runId());
        usage = error.usage();
      }
      case STARTED -> start(frame.getStarted());
      case LOG -> options.onLog.accept(logOf(frame.getLog()));
      case HEARTBEAT -> options.onHeartbeat.accept(info);
      default -> {} // Skip a kind that a newer host has added.
    }
    return null;
  }

  private void start(StartedFrame frame) {
    if (!started) {
      attached = frame.getAttached();
    } else if (frame.getRunId().equals(runId())) {
      return; // The call has resumed.
    }
    info = new RunInfo(frame.getRunId(), frame.getBlockId(), info.index());
    started = true;
    options.onStarted.accept(info);
  }

  private Output join(OutputFrame frame) {
    String json = frame.getValueJson();
    if (frame.getPartial()) {
      pieces = pieces == null ? new StringBuilder(json) : pieces.append(json);
      return null;
    }
    if (pieces != null) {
      json = pieces.append(json).toString();
      pieces = null;
    }
    return new Output(frame.getName(), json, frame.getRedacted());
  }

  private Log logOf(LogFrame frame) {
    Level level =
        switch (frame.getLevel()) {
          case LOG_LEVEL_DEBUG -> Level.DEBUG;
          case LOG_LEVEL_WARNING -> Level.WARNING;
          case LOG_LEVEL_ERROR -> Level.ERROR;
          default -> Level.INFO;
        };
    Instant time = Instant.ofEpochSecond(frame.getTime().getSeconds(), frame.getTime().getNanos());
    return new Log(level, frame.getMessage(), time, info);
  }
}
