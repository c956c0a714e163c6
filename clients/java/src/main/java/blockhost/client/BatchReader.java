package blockhost.client;

import blockhost.v1.BatchItem;
import blockhost.v1.BlockServiceGrpc;
import blockhost.v1.Frame;
import blockhost.v1.RunBatchRequest;
import blockhost.v1.RunBatchResponse;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** Reads the interleaved runs of a batch, and keeps the outputs only of those in flight. */
final class BatchReader extends FrameReader<BatchResult> {
  // The host fails an item with this input before it starts the block.
  private static final String NO_JSON = "!";

  private record Item(RunFrames run, List<Output> outputs) {}

  private final RunBatchRequest request;
  private final int size;
  private final Map<Integer, Item> running = new HashMap<>();
  private final BitSet ended = new BitSet();
  // With a key, the run id of each item whose block is known to have begun.
  private final Map<Integer, String> begun = new HashMap<>();
  private int lastBegun;
  private int endedCount;

  BatchReader(Connection connection, RunBatchRequest request, RunOptions options) {
    super(
        connection,
        options,
        send(connection, request, options),
        options.hasKey() && request.getInputsJsonCount() > 0);
    this.request = request;
    size = request.getInputsJsonCount();
  }

  @Override
  BatchResult read(int index, Frame frame) {
    if (index < 0 || index >= size) {
      throw new IncompleteException("the host sent the unknown index " + index);
    }
    String known = begun.get(index);
    if (known != null && RunFrames.startsAnother(frame, known)) {
      throw Resumption.forgotten();
    }
    if (ended.get(index)) {
      return null;
    }
    Item item =
        running.computeIfAbsent(index, i -> new Item(new RunFrames(options, i), new ArrayList<>()));
    RunFrames run = item.run();
    Output output = run.read(frame);
    if (output != null) {
      item.outputs().add(output);
    }
    boolean ran = output != null || frame.hasDone() || frame.getError().getBlockStarted();
    if (ran && known == null && options.hasKey()) {
      begun.put(index, run.runId());
      lastBegun = index;
    }
    return run.usage() == null ? null : end(index);
  }

  @Override
  boolean finished() {
    // An empty batch has no frames, so only the call's status shows that the host accepted it.
    return size > 0 && endedCount == size;
  }

  @Override
  long progress() {
    return endedCount;
  }

  @Override
  Plan planAfterLoss() {
    int index = lastBegun;
    String runId = begun.getOrDefault(index, "");
    for (var entry : running.entrySet()) {
      Item item = entry.getValue();
      item.run().dropPieces();
      item.outputs().clear();
      if (begun.isEmpty() && item.run().started()) {
        index = entry.getKey();
        runId = item.run().runId();
      }
    }
    // The key of an item that never began is free again, so the item would run after the caller
    // has heard that it did not.
    var again = request.toBuilder();
    ended.stream().filter(i -> !begun.containsKey(i)).forEach(i -> again.setInputsJson(i, NO_JSON));
    String key = request.getRun().getIdempotencyKey() + "/" + index;
    return new Plan(runId, key, send(connection, again.build(), options));
  }

  @Override
  void checkOutcome() {
    if (endedCount < size) {
      throw new IncompleteException("the stream ended without a final frame");
    }
  }

  private BatchResult end(int index) {
    Item item = running.remove(index);
    ended.set(index);
    endedCount++;
    RunFrames run = item.run();
    Optional<RunException> error = Optional.ofNullable(run.error());
    error.ifPresent(failure -> failure.keep(item.outputs()));
    var result = Result.of(run.runId(), item.outputs(), run.usage(), run.attached());
    return new BatchResult(index, result, error);
  }

  private static Attempt.Opener<List<BatchItem>> send(
      Connection connection, RunBatchRequest request, RunOptions options) {
    var method = BlockServiceGrpc.getRunBatchMethod();
    return GrpcAttempt.of(connection, method, request, options.traceparent)
        .map(RunBatchResponse::getItemsList);
  }
}
