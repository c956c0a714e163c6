package blockhost.client;

/** The results of a batch, each when its item ends, in any order. */
public final class BatchStream extends CallStream<BatchResult> {
  BatchStream(BatchReader reader) {
    super(reader);
  }
}
