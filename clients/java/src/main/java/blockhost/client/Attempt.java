package blockhost.client;

import io.grpc.Deadline;
import io.grpc.Status;
import java.util.function.Function;

/** One try at a call: a gRPC call, or a run on a session. One thread reads it. */
interface Attempt<R> {
  /** Begins attempts, without waiting for the host. A null deadline means none. */
  interface Opener<R> {
    Attempt<R> open(Deadline deadline);

    /** Prepares to send the request again, and returns whether that is possible. */
    default boolean rewind() {
      return true;
    }

    /** The same attempts, with each response converted. */
    default <T> Opener<T> map(Function<R, T> convert) {
      return deadline -> open(deadline).map(convert);
    }
  }

  /** What is known about the request of an attempt that has ended. */
  enum Fate {
    /** The host may have acted on it. */
    UNKNOWN,
    /** The host did not accept it. */
    REFUSED,
    /** No host was reached. */
    NOT_SENT,
    /** A session ended without carrying it, so it can be sent again at once. */
    NOT_CARRIED
  }

  /** How an attempt has ended. */
  record End(Status status, Fate fate) {
    static final End OK = new End(Status.OK, Fate.UNKNOWN);
    static final End CANCELLED =
        new End(Status.CANCELLED.withDescription("cancelled by the caller"), Fate.UNKNOWN);
  }

  /** Waits for the next response. Returns null once, when the attempt has ended. */
  R next() throws InterruptedException;

  /** How it ended, once {@link #next} has returned null. */
  End end();

  /** Ends the attempt and wakes its reader. Any thread may call it. */
  void cancel();

  /** The same attempt, with each response converted. */
  default <T> Attempt<T> map(Function<R, T> convert) {
    Attempt<R> inner = this;
    return new Attempt<>() {
      @Override
      public T next() throws InterruptedException {
        R response = inner.next();
        return response == null ? null : convert.apply(response);
      }

      @Override
      public End end() {
        return inner.end();
      }

      @Override
      public void cancel() {
        inner.cancel();
      }
    };
  }
}
