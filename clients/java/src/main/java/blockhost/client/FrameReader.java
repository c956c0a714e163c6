package blockhost.client;

import blockhost.v1.BatchItem;
import blockhost.v1.BlockServiceGrpc;
import blockhost.v1.Frame;
import blockhost.v1.GetRunRequest;
import blockhost.v1.GetRunResponse;
import io.grpc.Status;
import java.time.Duration;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.Optional;

/**
 * Turns the frames of a call into elements for a stream, and resumes a call that has a key. A
 * single run is read as a batch of one. clients/conformance/README.md has the rules for resuming.
 */
abstract class FrameReader<T> {
  /**
   * How to go on after a loss.
   *
   * @param knownRunId the id of a run that the host must still have, or the empty string
   * @param keyToCheck the key to look up before the request is sent, or null
   * @param request what then gives the frames
   */
  record Plan(String knownRunId, String keyToCheck, Attempt.Opener<List<BatchItem>> request) {}

  final Connection connection;
  final RunOptions options;
  private final Call<List<BatchItem>> call;
  private final Resumption resumption; // Null without a key.
  private Plan plan; // Null until the first loss.
  private boolean checking;
  private Iterator<BatchItem> items = Collections.emptyIterator();
  private Iterator<Frame> frames = Collections.emptyIterator();
  private int index;

  FrameReader(
      Connection connection,
      RunOptions options,
      Attempt.Opener<List<BatchItem>> request,
      boolean resumes) {
    this.connection = connection;
    this.options = options;
    call = new Call<>(connection, request, options.deadline);
    resumption = resumes ? new Resumption(connection.resumeFor) : null;
  }

  /** Takes one frame, and returns the element that it completes, or null. */
  abstract T read(int index, Frame frame);

  /** Whether every final frame has arrived. */
  abstract boolean finished();

  /** How many elements it has given. */
  abstract long progress();

  /** Drops what a lost call has left unfinished, and says how to go on. */
  abstract Plan planAfterLoss();

  /** Throws unless the frames so far make a call that has succeeded. */
  abstract void checkOutcome();

  /** Waits for the next element. Returns null once, when the call has ended with success. */
  final T next() {
    // Reads past the final frame, because stopping there would cancel a call that is about to end.
    while (advance()) {
      Frame frame = frames.next();
      if (!finished()) {
        call.throwIfCancelled();
        T element = read(index, frame);
        if (element != null) {
          return element;
        }
      }
    }
    checkOutcome();
    return null;
  }

  final void cancel() {
    call.cancel();
  }

  private boolean advance() {
    while (!frames.hasNext()) {
      while (!items.hasNext()) {
        List<BatchItem> response = nextResponse();
        if (response == null) {
          return false;
        }
        items = response.iterator();
      }
      BatchItem item = items.next();
      index = item.getIndex();
      frames = item.getFramesList().iterator();
    }
    return true;
  }

  private List<BatchItem> nextResponse() {
    while (true) {
      CallException error = null;
      try {
        List<BatchItem> response = call.next();
        if (response != null) {
          if (resumption != null && !checking) {
            resumption.noteAnswer();
          }
          return response;
        }
      } catch (CallException e) {
        error = e;
      }
      if (finished()) {
        return null; // Every run has ended, so a connection error no longer matters.
      }
      if (resumption == null || !resume(error)) {
        if (error != null) {
          throw error;
        }
        return null;
      }
    }
  }

  /** Arranges the next attempt after one that ended with this error, or with none. */
  private boolean resume(CallException error) {
    boolean missing = error != null && error.status() == Status.Code.NOT_FOUND;
    boolean lookedUp = plan != null && (checking || plan.keyToCheck() == null);
    if (missing && lookedUp && !plan.knownRunId().isEmpty()) {
      throw Resumption.forgotten();
    }
    if (checking && (error == null || missing)) {
      checking = false;
      call.continueWith(plan.request(), Duration.ZERO);
      return true;
    }
    if (!Resumption.isLoss(error) || call.isAbandoned()) {
      return false;
    }
    Optional<Duration> pause = resumption.pauseAfterLoss(progress()).filter(call::hasTimeFor);
    if (pause.isPresent()) {
      plan = planAfterLoss();
      checking = plan.keyToCheck() != null;
      call.continueWith(checking ? check() : plan.request(), pause.get());
    }
    return pause.isPresent();
  }

  private Attempt.Opener<List<BatchItem>> check() {
    var request = GetRunRequest.newBuilder().setIdempotencyKey(plan.keyToCheck()).build();
    var method = BlockServiceGrpc.getGetRunMethod();
    return GrpcAttempt.of(connection, method, request, options.traceparent).map(this::checkSameRun);
  }

  private List<BatchItem> checkSameRun(GetRunResponse response) {
    String known = plan.knownRunId();
    if (!known.isEmpty() && !known.equals(response.getRun().getRunId())) {
      throw Resumption.forgotten();
    }
    return List.of();
  }
}
