package blockhost.client;

import io.grpc.ClientCall;
import io.grpc.Deadline;
import io.grpc.MethodDescriptor;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;

/** An attempt that has a gRPC call of its own. */
final class GrpcAttempt<Q, R> implements Attempt<R> {
  /** The requests of a call that sends many. */
  interface Requests<Q> {
    /** Returns the next request, or null after the last. */
    Q next();

    /** Starts again from the first request, and returns whether that is possible. */
    boolean rewind();
  }

  /** A response, or else the end. */
  private record Event<R>(R response, End end) {}

  private final BlockingQueue<Event<R>> events = new LinkedBlockingQueue<>();
  private final Semaphore changes = new Semaphore(0);
  private final ClientCall<Q, R> call;
  private Requests<Q> unsent;
  private boolean cancelled;
  private End end;

  private GrpcAttempt(
      Connection connection, MethodDescriptor<Q, R> method, Deadline deadline, String traceparent) {
    call = connection.start(method, deadline, traceparent, new Listener());
  }

  /** Attempts that send one request. The traceparent may be empty. */
  static <Q, R> Opener<R> of(
      Connection connection, MethodDescriptor<Q, R> method, Q request, String traceparent) {
    return deadline -> {
      var attempt = new GrpcAttempt<>(connection, method, deadline, traceparent);
      attempt.write(request);
      attempt.write(null);
      return attempt;
    };
  }

  /** Attempts that send many requests. The thread that reads the response produces them. */
  static <Q, R> Opener<R> sending(
      Connection connection, MethodDescriptor<Q, R> method, Requests<Q> requests) {
    return new Opener<>() {
      @Override
      public Attempt<R> open(Deadline deadline) {
        var attempt = new GrpcAttempt<>(connection, method, deadline, "");
        attempt.unsent = requests;
        attempt.call.request(1); // Otherwise gRPC would hold back an answer that comes early.
        return attempt;
      }

      @Override
      public boolean rewind() {
        return requests.rewind();
      }
    };
  }

  @Override
  public R next() throws InterruptedException {
    while (unsent != null && awaitRoom()) {
      Q request = unsent.next();
      write(request);
      if (request == null) {
        break;
      }
    }
    unsent = null;
    // Ask for one response at a time. The rest stay with the host, which then pauses the block.
    call.request(1);
    Event<R> event = events.take();
    end = event.end();
    return event.response();
  }

  @Override
  public End end() {
    return end;
  }

  @Override
  public synchronized void cancel() {
    cancelled = true;
    call.cancel(End.CANCELLED.status().getDescription(), null);
    // gRPC holds its own last event back until the responses before it have been asked for.
    report(new Event<>(null, End.CANCELLED));
  }

  /** Waits until gRPC can take a request without queueing it. False if the call has ended. */
  private boolean awaitRoom() throws InterruptedException {
    if (Thread.interrupted()) {
      throw new InterruptedException();
    }
    while (events.isEmpty() && !call.isReady()) {
      changes.acquire();
      changes.drainPermits();
    }
    return events.isEmpty();
  }

  /** Sends a request, or for null says that there are no more. */
  private synchronized void write(Q request) {
    if (cancelled) {
      return;
    }
    if (request == null) {
      call.halfClose();
    } else {
      call.sendMessage(request);
    }
  }

  private void report(Event<R> event) {
    events.add(event);
    changes.release();
  }

  private final class Listener extends EndListener<R> {
    @Override
    public void onReady() {
      changes.release();
    }

    @Override
    public void onMessage(R response) {
      report(new Event<>(response, null));
    }

    @Override
    void onEnd(End end) {
      report(new Event<>(null, end));
    }
  }
}
