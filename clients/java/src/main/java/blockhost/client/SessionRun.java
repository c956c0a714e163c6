package blockhost.client;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import blockhost.v1.Frame;
import blockhost.v1.SessionCommand;
import io.grpc.Context;
import io.grpc.Contexts;
import io.grpc.Deadline;
import io.grpc.Status;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ScheduledExecutorService;

/** An attempt that is one id of a session. The session's monitor guards its state. */
final class SessionRun implements Attempt<List<Frame>> {
  private static final int CREDIT_BYTES = 64 * 1024;

  final long id;
  boolean sent;
  boolean answered;
  private final Session session;
  // An empty list marks the end.
  private final BlockingQueue<List<Frame>> arrived = new LinkedBlockingQueue<>();
  private final Context context = Context.current();
  private final Context.CancellationListener onContextEnd =
      ended -> abandon(Contexts.statusFromCancelled(ended));
  private Future<?> timer;
  private volatile End end;
  private int uncredited; // Only the reader uses it.

  SessionRun(Session session, long id) {
    this.session = session;
    this.id = id;
  }

  /** Ends the run when gRPC would end a call: at the deadline, or with the caller's context. */
  void watch(Deadline deadline, ScheduledExecutorService clock) {
    if (deadline != null) {
      Status late = Status.DEADLINE_EXCEEDED.withDescription("the deadline has passed");
      timer = clock.schedule(() -> abandon(late), deadline.timeRemaining(NANOSECONDS), NANOSECONDS);
    }
    context.addListener(onContextEnd, Runnable::run);
  }

  @Override
  public List<Frame> next() throws InterruptedException {
    List<Frame> frames = arrived.take();
    if (end == null) {
      giveCredit(frames);
    }
    return frames.isEmpty() ? null : frames;
  }

  @Override
  public End end() {
    return end;
  }

  @Override
  public void cancel() {
    abandon(End.CANCELLED.status());
  }

  void add(List<Frame> frames) {
    answered = true;
    arrived.add(frames);
    Frame last = frames.get(frames.size() - 1);
    if (last.hasDone() || last.hasError()) {
      close(End.OK);
    }
  }

  /** Ends the run after the frames that have arrived. */
  void close(End how) {
    end = how;
    session.forget(this);
    context.removeListener(onContextEnd);
    if (timer != null) {
      timer.cancel(false);
    }
    arrived.add(List.of());
  }

  private void giveCredit(List<Frame> taken) {
    for (Frame frame : taken) {
      uncredited += frame.getSerializedSize();
    }
    if (uncredited >= CREDIT_BYTES) {
      synchronized (session) {
        if (end == null) {
          session.queue(SessionCommand.newBuilder().setId(id).setCredit(uncredited).build());
        }
      }
      uncredited = 0;
    }
  }

  private void abandon(Status status) {
    synchronized (session) {
      if (end == null) {
        if (sent) {
          session.queue(SessionCommand.newBuilder().setId(id).setCancel(true).build());
        }
        close(new End(status, Fate.UNKNOWN));
      }
    }
  }
}
