package blockhost.client;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import blockhost.client.Attempt.End;
import blockhost.client.Attempt.Fate;
import io.grpc.Context;
import io.grpc.Deadline;
import io.grpc.Status;
import java.time.Duration;
import java.util.concurrent.CountDownLatch;

/**
 * One call as a sequence of responses, with a deadline, cancellation and retries after a refusal.
 * One thread reads it, and any thread may cancel it.
 */
final class Call<R> {
  private final Connection connection;
  private final Duration timeLimit;
  private final CountDownLatch cancelled = new CountDownLatch(1);
  private final Backoff backoff = new Backoff();
  private Attempt.Opener<R> opener;
  private volatile Attempt<R> attempt;
  private Duration pause = Duration.ZERO;
  private Deadline deadline;
  private int retries;
  private boolean mayHaveRun;

  /** Sends nothing until the first read. A null time limit means none. */
  Call(Connection connection, Attempt.Opener<R> opener, Duration timeLimit) {
    this.connection = connection;
    this.opener = opener;
    this.timeLimit = timeLimit;
  }

  /** Waits for the next response. Returns null once, when the call has ended with status OK. */
  R next() {
    if (deadline == null && timeLimit != null) {
      deadline = Deadline.after(NANOSECONDS.convert(timeLimit), NANOSECONDS);
    }
    try {
      return await();
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      cancel();
      throw new CallException(Status.CANCELLED.withDescription("interrupted"), false);
    }
  }

  /**
   * Makes the next read pause and then go on with another request, under the same deadline. From
   * then on, no failure is retried or reported as one in which nothing ran.
   */
  void continueWith(Attempt.Opener<R> next, Duration pause) {
    opener = next;
    this.pause = pause;
    attempt = null;
    mayHaveRun = true;
  }

  /** Whether the deadline would still be ahead after this pause. */
  boolean hasTimeFor(Duration pause) {
    return deadline == null || pause.toNanos() < deadline.timeRemaining(NANOSECONDS);
  }

  /** Whether the caller has given up: on this call, on the client or on its gRPC context. */
  boolean isAbandoned() {
    return cancelled.getCount() == 0 || connection.isClosed() || Context.current().isCancelled();
  }

  synchronized void cancel() {
    if (cancelled.getCount() > 0) {
      cancelled.countDown();
      connection.calls.remove(this);
      Attempt<R> current = attempt;
      if (current != null) {
        current.cancel();
      }
    }
  }

  void throwIfCancelled() {
    if (cancelled.getCount() == 0) {
      throw new CallException(End.CANCELLED.status(), false);
    }
  }

  private R await() throws InterruptedException {
    while (true) {
      throwIfCancelled();
      if (attempt == null) {
        if (!pause.isZero()) {
          cancelled.await(pause.toNanos(), NANOSECONDS);
        }
        open();
      }
      R response = attempt.next();
      throwIfCancelled();
      if (response != null) {
        mayHaveRun = true;
        return response;
      }
      End end = attempt.end();
      if (end.fate() == Fate.NOT_CARRIED) {
        pause = Duration.ZERO;
      } else if (end.status().isOk()) {
        return null;
      } else {
        pause = pauseOrThrow(end.status(), mayHaveRun ? Fate.UNKNOWN : end.fate());
      }
      attempt = null;
    }
  }

  private Duration pauseOrThrow(Status status, Fate fate) {
    Duration next = backoff.next();
    boolean busy = fate == Fate.REFUSED && status.getCode() == Status.Code.UNAVAILABLE;
    if (busy && hasTimeFor(next) && retries++ < connection.retries && opener.rewind()) {
      return next;
    }
    throw new CallException(status, fate == Fate.REFUSED, fate == Fate.NOT_SENT);
  }

  private synchronized void open() {
    throwIfCancelled();
    connection.calls.add(this);
    if (connection.isClosed()) {
      throw new CallException(Status.CANCELLED.withDescription("the client is closed"), false);
    }
    attempt = opener.open(deadline);
  }
}
