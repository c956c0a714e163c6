package blockhost.client;

import blockhost.v1.AttachRunRequest;
import blockhost.v1.BatchItem;
import blockhost.v1.BlockServiceGrpc;
import blockhost.v1.Frame;
import blockhost.v1.RunRequest;
import blockhost.v1.RunResponse;
import java.util.List;

/** Reads a single run, which it starts or attaches to. */
final class RunReader extends FrameReader<Output> {
  final RunFrames run;
  private final String key;
  private final Attempt.Opener<List<BatchItem>> start; // Null if it only attaches.
  private long outputs;

  private RunReader(
      Connection connection,
      RunOptions options,
      String key,
      Attempt.Opener<List<BatchItem>> first,
      boolean attaches) {
    super(connection, options, first, attaches || options.hasKey());
    this.key = key;
    start = attaches ? null : first;
    run = new RunFrames(options, 0);
  }

  static RunReader starting(Connection connection, RunRequest request, RunOptions options) {
    var method = BlockServiceGrpc.getRunMethod();
    var ownCall =
        GrpcAttempt.of(connection, method, request, options.traceparent)
            .map(RunResponse::getFramesList);
    Sessions sessions = connection.sessions;
    var start = sessions == null ? ownCall : sessions.opener(request, options.traceparent, ownCall);
    String key = request.getIdempotencyKey();
    return new RunReader(connection, options, key, start.map(RunReader::asBatch), false);
  }

  static RunReader attaching(Connection connection, String key, RunOptions options) {
    return new RunReader(connection, options, key, attach(connection, key, options, 0), true);
  }

  @Override
  Output read(int index, Frame frame) {
    if (run.started() && RunFrames.startsAnother(frame, run.runId())) {
      throw Resumption.forgotten();
    }
    Output output = run.read(frame);
    if (output != null) {
      outputs++;
    }
    return output;
  }

  @Override
  boolean finished() {
    return run.usage() != null;
  }

  @Override
  long progress() {
    return outputs;
  }

  @Override
  Plan planAfterLoss() {
    run.dropPieces();
    if (start != null && !run.started()) {
      // A host from before keys would ignore the key, and run the block a second time.
      return new Plan("", key, start);
    }
    // Unlike Run, this cannot start the block on a host that has forgotten the key.
    return new Plan(run.runId(), null, attach(connection, key, options, outputs));
  }

  @Override
  void checkOutcome() {
    if (!finished()) {
      throw new IncompleteException("the stream ended without a final frame");
    }
    if (run.error() != null) {
      throw run.error();
    }
  }

  private static Attempt.Opener<List<BatchItem>> attach(
      Connection connection, String key, RunOptions options, long received) {
    var request =
        AttachRunRequest.newBuilder()
            .setIdempotencyKey(key)
            .setSkipOutputs(options.request.getSkipOutputs() + received);
    if (options.request.hasHeartbeatInterval()) {
      request.setHeartbeatInterval(options.request.getHeartbeatInterval());
    }
    var method = BlockServiceGrpc.getAttachRunMethod();
    return GrpcAttempt.of(connection, method, request.build(), options.traceparent)
        .map(response -> asBatch(response.getFramesList()));
  }

  private static List<BatchItem> asBatch(List<Frame> frames) {
    return List.of(BatchItem.newBuilder().addAllFrames(frames).build());
  }
}
