package blockhost.client;

import io.grpc.ClientCall;
import io.grpc.Deadline;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import java.time.Duration;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;

/**
 * One call as a sequence of responses, with cancellation, backpressure and retries. One thread
 * reads it, and any thread may cancel it.
 */
final class Call<Q, R> {
  private static final Metadata.Key<String> ACCEPTED =
      Metadata.Key.of("blockhost-accepted", Metadata.ASCII_STRING_MARSHALLER);
  private static final long FIRST_BACKOFF_MILLIS = 100;
  private static final long MAX_BACKOFF_MILLIS = 2000;

  /** A response, or else the end of an attempt. */
  private record Event<R>(R response, Status status, boolean marked) {}

  /** The requests of a call that sends many. */
  interface Requests<Q> {
    /** Returns the next request, or null after the last. */
    Q next();

    /** Starts again from the first request, and returns whether that is possible. */
    boolean rewind();
  }

  private final Connection connection;
  private final MethodDescriptor<Q, R> method;
  private final Q request;
  private Requests<Q> requests;
  private final Duration timeLimit;
  private final BlockingQueue<Event<R>> events = new LinkedBlockingQueue<>();
  private final CountDownLatch cancelled = new CountDownLatch(1);
  private final Semaphore changes = new Semaphore(0);
  private volatile ClientCall<Q, R> attempt;
  private Deadline deadline;
  private int retries;
  private boolean received;

  /** Sends nothing until the first read. A null time limit means none. */
  Call(Connection connection, MethodDescriptor<Q, R> method, Q request, Duration timeLimit) {
    this.connection = connection;
    this.method = method;
    this.request = request;
    this.timeLimit = timeLimit;
  }

  /** A call that sends many requests. The thread that reads the response produces them. */
  static <Q, R> Call<Q, R> sending(
      Connection connection,
      MethodDescriptor<Q, R> method,
      Requests<Q> requests,
      Duration timeLimit) {
    Call<Q, R> call = new Call<>(connection, method, null, timeLimit);
    call.requests = requests;
    return call;
  }

  /** Waits for the next response. Returns null once, when the call has ended with status OK. */
  R next() {
    try {
      if (attempt == null) {
        begin();
      }
      return await();
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      cancel();
      throw new CallException(Status.CANCELLED.withDescription("interrupted"), false);
    }
  }

  synchronized void cancel() {
    if (cancelled.getCount() > 0) {
      cancelled.countDown();
      connection.calls.remove(this);
      if (attempt != null) {
        attempt.cancel("cancelled by the caller", null);
      }
      // gRPC holds its own last event back until the responses before it have been asked for.
      report(new Event<>(null, Status.CANCELLED, false));
    }
  }

  void throwIfCancelled() {
    if (cancelled.getCount() == 0) {
      throw new CallException(Status.CANCELLED.withDescription("cancelled by the caller"), false);
    }
  }

  private void begin() throws InterruptedException {
    if (timeLimit != null) {
      deadline = Deadline.after(TimeUnit.NANOSECONDS.convert(timeLimit), TimeUnit.NANOSECONDS);
    }
    send();
  }

  private R await() throws InterruptedException {
    while (true) {
      throwIfCancelled();
      // Ask for one response at a time. The rest stay with the host, which then pauses the block.
      attempt.request(1);
      Event<R> event = events.take();
      throwIfCancelled();
      if (event.response() != null) {
        received = true;
        return event.response();
      }
      if (event.status().isOk()) {
        return null;
      }
      CallException error = new CallException(event.status(), event.marked() && !received);
      pauseOrThrow(error);
      send();
    }
  }

  private void pauseOrThrow(CallException error) throws InterruptedException {
    double backoff = Math.min(FIRST_BACKOFF_MILLIS * Math.pow(2, retries), MAX_BACKOFF_MILLIS);
    long pause = (long) (backoff * ThreadLocalRandom.current().nextDouble(0.75, 1.25));
    boolean busy = error.refused() && error.status() == Status.Code.UNAVAILABLE;
    boolean inTime = deadline == null || pause < deadline.timeRemaining(TimeUnit.MILLISECONDS);
    boolean allowed = busy && inTime && retries++ < connection.retries;
    if (!allowed || (requests != null && !requests.rewind())) {
      throw error;
    }
    cancelled.await(pause, TimeUnit.MILLISECONDS);
  }

  private void send() throws InterruptedException {
    start();
    if (requests == null) {
      return;
    }
    for (boolean more = true; more && awaitRoom(); ) {
      Q next = requests.next();
      more = next != null;
      write(next);
    }
  }

  /** Waits until gRPC can take a request without queueing it. False if the call has ended. */
  private boolean awaitRoom() throws InterruptedException {
    if (Thread.interrupted()) {
      throw new InterruptedException();
    }
    while (events.isEmpty() && !attempt.isReady()) {
      changes.acquire();
      changes.drainPermits();
    }
    return events.isEmpty();
  }

  /** Sends a request, or for null says that there are no more. */
  private synchronized void write(Q next) {
    throwIfCancelled();
    if (next == null) {
      attempt.halfClose();
    } else {
      attempt.sendMessage(next);
    }
  }

  private void report(Event<R> event) {
    events.add(event);
    changes.release();
  }

  private synchronized void start() {
    throwIfCancelled();
    connection.calls.add(this);
    if (connection.isClosed()) {
      throw new CallException(Status.CANCELLED.withDescription("the client is closed"), false);
    }
    attempt = connection.start(method, deadline, new Listener());
    if (requests == null) {
      attempt.sendMessage(request);
      attempt.halfClose();
    } else {
      attempt.request(1); // Otherwise gRPC would hold back an answer that comes early.
    }
  }

  private final class Listener extends ClientCall.Listener<R> {
    @Override
    public void onReady() {
      changes.release();
    }

    @Override
    public void onMessage(R response) {
      report(new Event<>(response, null, false));
    }

    @Override
    public void onClose(Status status, Metadata trailers) {
      report(new Event<>(null, status, "false".equals(trailers.get(ACCEPTED))));
    }
  }
}
