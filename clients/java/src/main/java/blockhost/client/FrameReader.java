package blockhost.client;

import blockhost.v1.BatchItem;
import blockhost.v1.Frame;
import blockhost.v1.LogFrame;
import blockhost.v1.OutputFrame;
import blockhost.v1.Usage;
import java.lang.System.Logger.Level;
import java.time.Instant;
import java.util.BitSet;
import java.util.Collections;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.function.Function;

/** Turns frames into events. A single run is read as a batch of one. */
final class FrameReader<R> {
  /** Each run gives its values and then one end. Runs interleave. */
  sealed interface Event {}

  record Value(RunInfo run, Output output) implements Event {}

  /** The error is null if the run succeeded. */
  record End(RunInfo run, Usage usage, RunException error) implements Event {}

  private static final class OpenRun {
    RunInfo info;
    StringBuilder pieces; // The text so far of a split value, or null.

    OpenRun(int index) {
      info = new RunInfo("", "", index);
    }
  }

  private final Call<?, R> call;
  private final Function<R, List<BatchItem>> itemsOf;
  private final int count;
  private final RunOptions options;
  private final Map<Integer, OpenRun> runs = new HashMap<>();
  private final BitSet ended = new BitSet();
  private Iterator<BatchItem> items = Collections.emptyIterator();
  private Iterator<Frame> frames = Collections.emptyIterator();
  private int index;
  private volatile String lastRunId;

  FrameReader(
      Call<?, R> call, Function<R, List<BatchItem>> itemsOf, int count, RunOptions options) {
    this.call = call;
    this.itemsOf = itemsOf;
    this.count = count;
    this.options = options;
  }

  /** Waits for the next event. Returns null once, when all runs and the call have ended. */
  Event next() {
    while (advance()) {
      Frame frame = frames.next();
      if (!ended.get(index)) {
        call.throwIfCancelled();
        Event event = read(runs.computeIfAbsent(index, OpenRun::new), frame);
        if (event != null) {
          return event;
        }
      }
    }
    if (ended.cardinality() < count) {
      throw new IncompleteException("the stream ended without a final frame");
    }
    return null;
  }

  /** Null until a run has started. */
  String lastRunId() {
    return lastRunId;
  }

  void cancel() {
    call.cancel();
  }

  private boolean advance() {
    while (!frames.hasNext()) {
      while (!items.hasNext()) {
        R response = nextResponse();
        if (response == null) {
          return false;
        }
        items = itemsOf.apply(response).iterator();
      }
      BatchItem item = items.next();
      index = item.getIndex();
      if (index < 0 || index >= count) {
        throw new IncompleteException("the host sent the unknown index " + index);
      }
      frames = item.getFramesList().iterator();
    }
    return true;
  }

  private R nextResponse() {
    try {
      return call.next();
    } catch (CallException e) {
      if (count > 0 && ended.cardinality() == count) {
        return null; // Every run has ended, so a connection error no longer matters.
      }
      throw e;
    }
  }

  private Event read(OpenRun run, Frame frame) {
    switch (frame.getKindCase()) {
      case OUTPUT -> {
        return join(run, frame.getOutput());
      }
      case DONE -> {
        if (run.pieces != null) {
          throw new IncompleteException("the run ended in the middle of a value");
        }
        return end(run, frame.getDone().getUsage(), null);
      }
      case ERROR -> {
        RunException error = new RunException(frame.getError(), run.info.runId());
        return end(run, error.usage(), error);
      }
      case STARTED -> {
        lastRunId = frame.getStarted().getRunId();
        run.info = new RunInfo(lastRunId, frame.getStarted().getBlockId(), index);
        options.onStarted.accept(run.info);
      }
      case LOG -> options.onLog.accept(logOf(frame.getLog(), run.info));
      case HEARTBEAT -> options.onHeartbeat.accept(run.info);
      default -> {} // Skip a kind that a newer host has added.
    }
    return null;
  }

  private End end(OpenRun run, Usage usage, RunException error) {
    runs.remove(index);
    ended.set(index);
    return new End(run.info, usage, error);
  }

  private static Value join(OpenRun run, OutputFrame frame) {
    String json = frame.getValueJson();
    if (frame.getPartial()) {
      run.pieces = run.pieces == null ? new StringBuilder(json) : run.pieces.append(json);
      return null;
    }
    if (run.pieces != null) {
      json = run.pieces.append(json).toString();
      run.pieces = null;
    }
    return new Value(run.info, new Output(frame.getName(), json, frame.getRedacted()));
  }

  private static Log logOf(LogFrame frame, RunInfo run) {
    Level level =
        switch (frame.getLevel()) {
          case LOG_LEVEL_DEBUG -> Level.DEBUG;
          case LOG_LEVEL_WARNING -> Level.WARNING;
          case LOG_LEVEL_ERROR -> Level.ERROR;
          default -> Level.INFO;
        };
    Instant time = Instant.ofEpochSecond(frame.getTime().getSeconds(), frame.getTime().getNanos());
    return new Log(level, frame.getMessage(), time, run);
  }
}
