package blockhost.client;

import blockhost.client.Attempt.End;
import blockhost.client.Attempt.Fate;
import blockhost.v1.BlockServiceGrpc;
import blockhost.v1.SessionCommand;
import blockhost.v1.SessionEvent;
import blockhost.v1.SessionRequest;
import blockhost.v1.SessionResponse;
import io.grpc.ClientCall;
import io.grpc.Context;
import io.grpc.Deadline;
import io.grpc.Status;
import java.util.ArrayDeque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;

/**
 * One Session call, which carries many runs. The proto describes the protocol.
 *
 * <p>The session's monitor guards its state and that of its runs. Nothing waits or calls gRPC's
 * channel while it holds the monitor, because gRPC's network thread needs it for each response.
 * Only the writer's thread writes to the call, so commands that queue up meanwhile leave together.
 */
final class Session {
  /** A larger message would hold up other runs, and one past the host's limit would end them. */
  static final int MESSAGE_BYTES = 1 << 20;

  // A session stays with one replica, so a client that balances gives each only a few runs.
  private static final int BALANCED_RUNS = 16;
  private static final long BALANCED_MILLIS = 100;

  private final Connection connection;
  private final ScheduledExecutorService writer;
  private final Runnable onUnsupported;
  private final Deadline balancedUntil; // Null if the client does not balance.
  private final Map<Long, SessionRun> runs = new HashMap<>();
  private final Queue<SessionCommand> commands = new ArrayDeque<>();
  private long lastId;
  private boolean writePlanned;
  private boolean answered;
  private boolean retired;
  private boolean unsupported;
  private boolean saidAll;
  private volatile ClientCall<SessionRequest, SessionResponse> call;

  /** Runs {@code onUnsupported}, with the monitor held, if the host has no Session call. */
  Session(
      Connection connection,
      ScheduledExecutorService writer,
      boolean balance,
      Runnable onUnsupported) {
    this.onUnsupported = onUnsupported;
    this.connection = connection;
    this.writer = writer;
    balancedUntil = balance ? Deadline.after(BALANCED_MILLIS, TimeUnit.MILLISECONDS) : null;
  }

  /** Starts a run under the next id. Returns null if the session takes no more, for good. */
  synchronized SessionRun start(SessionCommand.Builder command, Deadline deadline) {
    if (balancedUntil != null
        && lastId > 0
        && (lastId >= BALANCED_RUNS || balancedUntil.isExpired())) {
      retire();
    }
    if (retired) {
      return null;
    }
    var run = new SessionRun(this, ++lastId);
    runs.put(run.id, run);
    queue(command.setId(run.id).build());
    run.watch(deadline, writer);
    return run;
  }

  synchronized void queue(SessionCommand command) {
    commands.add(command);
    planWrite();
  }

  /** Closes a run's id, so that later events for it are ignored. */
  synchronized void forget(SessionRun run) {
    runs.remove(run.id);
    if (retired && runs.isEmpty()) {
      planWrite();
    }
  }

  /** Takes no more runs, and lets the call end after those that it has. */
  private void retire() {
    retired = true;
    planWrite();
  }

  private synchronized void planWrite() {
    if (!writePlanned && !saidAll) {
      writePlanned = true;
      writer.execute(this::write);
    }
  }

  private void write() {
    synchronized (this) {
      writePlanned = false;
    }
    try {
      if (call == null) {
        Context.ROOT.run(this::open); // It must not end with the context of its first run.
      }
      for (SessionRequest request; call.isReady() && (request = nextRequest()) != null; ) {
        call.sendMessage(request);
      }
      if (takeLastWord()) {
        call.halfClose();
      }
    } catch (RuntimeException | Error e) {
      // The executor would hide the failure, and the runs would wait for ever.
      Status status = Status.INTERNAL.withDescription("cannot write to the session").withCause(e);
      end(new End(status, Fate.UNKNOWN));
      if (call != null) {
        call.cancel(status.getDescription(), e);
      }
    }
  }

  private void open() {
    call = connection.start(BlockServiceGrpc.getSessionMethod(), null, "", new Listener());
    call.request(1);
  }

  /** Returns the queued commands as one message, or null if there are none. */
  private synchronized SessionRequest nextRequest() {
    var request = SessionRequest.newBuilder();
    for (int size = 0; size < MESSAGE_BYTES && !commands.isEmpty(); ) {
      SessionCommand command = commands.remove();
      if (command.hasStart()) {
        SessionRun run = runs.get(command.getId());
        if (run == null) {
          continue; // It was cancelled while it waited here.
        }
        run.sent = true;
      }
      request.addCommands(command);
      size += command.getSerializedSize();
    }
    return request.getCommandsCount() == 0 ? null : request.build();
  }

  /** Returns true once, when it is time to close the client's side of the call. */
  private synchronized boolean takeLastWord() {
    if (saidAll || !retired || !runs.isEmpty() || !commands.isEmpty()) {
      return false;
    }
    saidAll = true;
    return true;
  }

  private synchronized void receive(SessionResponse response) {
    answered = true;
    if (response.getClosing() && !retired) {
      retire();
    }
    for (SessionEvent event : response.getEventsList()) {
      SessionRun run = runs.get(event.getId());
      if (run != null && event.getFramesCount() > 0) {
        run.add(event.getFramesList());
      } else if (run != null && event.hasRefusal()) {
        Status status = Status.fromCodeValue(event.getRefusal().getStatus());
        if (balancedUntil != null && status.getCode() == Status.Code.UNAVAILABLE) {
          retire(); // The next attempt should reach another replica.
        }
        run.close(new End(status.withDescription(event.getRefusal().getMessage()), Fate.REFUSED));
      }
    }
  }

  private synchronized void end(End end) {
    unsupported = !answered && end.status().getCode() == Status.Code.UNIMPLEMENTED;
    if (unsupported) {
      onUnsupported.run();
    }
    retired = true;
    saidAll = true;
    commands.clear();
    for (SessionRun run : List.copyOf(runs.values())) {
      run.close(endOf(run, end));
    }
  }

  private End endOf(SessionRun run, End session) {
    if (unsupported || (answered && !run.sent)) {
      return new End(session.status(), Fate.NOT_CARRIED);
    }
    if (session.status().isOk() && !run.answered) {
      Status status = Status.UNAVAILABLE.withDescription("the host ended the session");
      return new End(status, Fate.REFUSED);
    }
    return session;
  }

  private final class Listener extends EndListener<SessionResponse> {
    @Override
    public void onReady() {
      planWrite();
    }

    @Override
    public void onMessage(SessionResponse response) {
      receive(response);
      call.request(1); // Each run's credit bounds what can arrive.
    }

    @Override
    void onEnd(End end) {
      end(end);
    }
  }
}
