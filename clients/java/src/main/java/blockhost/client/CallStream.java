package blockhost.client;

import java.util.Iterator;
import java.util.NoSuchElementException;
import java.util.Spliterator;
import java.util.Spliterators;
import java.util.stream.Stream;
import java.util.stream.StreamSupport;

/**
 * What a call gives, to be read once, by one thread, inside try-with-resources. The call starts
 * with the first read, and reading slowly pauses the block. A read throws a {@link ClientException}
 * if the call fails. Interrupting the reader cancels the call. That stops the run too, unless it
 * has an idempotency key.
 *
 * @param <T> one output of a run, or one result of a batch
 */
public abstract class CallStream<T> implements Iterable<T>, AutoCloseable {
  private final FrameReader<T> reader;
  private boolean taken;

  CallStream(FrameReader<T> reader) {
    this.reader = reader;
  }

  @Override
  public final Iterator<T> iterator() {
    if (taken) {
      throw new IllegalStateException("a stream can be read only once");
    }
    taken = true;
    return new Elements();
  }

  /** The same elements as a {@link Stream}. Closing either closes both. */
  public final Stream<T> stream() {
    int traits = Spliterator.ORDERED | Spliterator.NONNULL;
    return StreamSupport.stream(Spliterators.spliteratorUnknownSize(iterator(), traits), false)
        .onClose(this::close);
  }

  /**
   * Cancels the call if it has not ended. Any thread may call it, any number of times. A reader
   * that goes on gets a {@link CallException} with the status CANCELLED.
   */
  @Override
  public final void close() {
    reader.cancel();
  }

  private final class Elements implements Iterator<T> {
    private T ahead;
    private boolean finished;

    @Override
    public boolean hasNext() {
      if (ahead == null && !finished) {
        try {
          ahead = reader.next();
          finished = ahead == null;
        } finally {
          if (ahead == null) {
            close();
          }
        }
      }
      return ahead != null;
    }

    @Override
    public T next() {
      if (!hasNext()) {
        throw new NoSuchElementException();
      }
      T element = ahead;
      ahead = null;
      return element;
    }
  }
}
