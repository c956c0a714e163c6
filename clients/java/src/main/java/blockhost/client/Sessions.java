package blockhost.client;

import blockhost.v1.Frame;
import blockhost.v1.RunRequest;
import blockhost.v1.SessionCommand;
import io.grpc.Context;
import io.grpc.Deadline;
import java.util.List;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/**
 * Puts each run of a client on its current session, and opens a new one when that takes no more.
 */
final class Sessions {
  private final Connection connection;
  private final boolean balance;
  // One thread writes to all sessions and keeps the runs' deadlines. It ends when it is idle.
  private final ScheduledThreadPoolExecutor writer =
      new ScheduledThreadPoolExecutor(1, Sessions::daemon, new ThreadPoolExecutor.DiscardPolicy());
  private Session current;
  // A session sets it. Taking this monitor while it holds its own could deadlock.
  private volatile Deadline unsupportedUntil;

  Sessions(Connection connection, boolean balance) {
    this.connection = connection;
    this.balance = balance;
    writer.setKeepAliveTime(10, TimeUnit.SECONDS);
    writer.allowCoreThreadTimeOut(true);
    writer.setRemoveOnCancelPolicy(true);
  }

  /** Attempts that use a session where they can, and otherwise a call of their own. */
  Attempt.Opener<List<Frame>> opener(
      RunRequest request, String traceparent, Attempt.Opener<List<Frame>> ownCall) {
    if (request.getSerializedSize() > Session.MESSAGE_BYTES) {
      return ownCall;
    }
    return deadline -> {
      // gRPC fails a call that is already too late, and sends nothing.
      boolean late = (deadline != null && deadline.isExpired()) || Context.current().isCancelled();
      var command = SessionCommand.newBuilder().setTraceparent(traceparent).setStart(request);
      SessionRun run = late ? null : start(command, deadline);
      return run == null ? ownCall.open(deadline) : run;
    };
  }

  /** Stops the thread. Closing the channel ends the sessions themselves. */
  void close() {
    writer.shutdownNow();
  }

  /** Returns null if the host has no sessions. */
  private synchronized SessionRun start(SessionCommand.Builder command, Deadline deadline) {
    while (unsupportedUntil == null || unsupportedUntil.isExpired()) {
      SessionRun run = current == null ? null : current.start(command, deadline);
      if (run != null) {
        return run;
      }
      current = new Session(connection, writer, balance, this::doWithout);
    }
    return null;
  }

  /** Gives runs calls of their own for a while, after any session found a host too old. */
  private void doWithout() {
    unsupportedUntil = Deadline.after(1, TimeUnit.MINUTES);
  }

  private static Thread daemon(Runnable task) {
    // It outlives the run that needed it first, so it inherits none of that thread's values.
    Thread thread = new Thread(null, task, "blockhost-session", 0, false);
    thread.setDaemon(true);
    return thread;
  }
}
