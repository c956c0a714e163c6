package blockhost.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import blockhost.v1.BlockServiceGrpc;
import blockhost.v1.DoneFrame;
import blockhost.v1.Frame;
import blockhost.v1.OutputFrame;
import blockhost.v1.RunRequest;
import blockhost.v1.SessionCommand;
import blockhost.v1.SessionEvent;
import blockhost.v1.SessionRequest;
import blockhost.v1.SessionResponse;
import io.grpc.Context;
import io.grpc.InsecureChannelCredentials;
import io.grpc.Server;
import io.grpc.Status;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.stub.StreamObserver;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.function.Executable;

/** Threads and gRPC contexts on a session. The conformance table covers the protocol. */
@Timeout(120)
class SessionTest {
  private final BlockingQueue<SessionRequest> received = new LinkedBlockingQueue<>();
  private final AtomicInteger sessions = new AtomicInteger();
  private final CountDownLatch halfClosed = new CountDownLatch(1);
  // If this is set, the server hands it the next session and leaves that unanswered.
  private final AtomicReference<CompletableFuture<StreamObserver<SessionResponse>>> unanswered =
      new AtomicReference<>();
  private Server server;
  private Client.Builder settings;
  private Client client;

  @BeforeEach
  void serve() throws IOException {
    var service =
        new BlockServiceGrpc.BlockServiceImplBase() {
          @Override
          public StreamObserver<SessionRequest> session(StreamObserver<SessionResponse> responses) {
            sessions.incrementAndGet();
            var taker = unanswered.getAndSet(null);
            if (taker != null) {
              taker.complete(responses);
              return new Silence();
            }
            responses.onNext(SessionResponse.getDefaultInstance());
            return new Echo(responses);
          }
        };
    var loopback = new InetSocketAddress("127.0.0.1", 0);
    server = NettyServerBuilder.forAddress(loopback).addService(service).build().start();
    settings = Client.builder("127.0.0.1:" + server.getPort()).multiplex(true);
    client = settings.build();
  }

  @AfterEach
  void stop() {
    client.close();
    server.shutdownNow();
  }

  @Test
  void queuedStartsLeaveInOneMessageWithoutThoseThatWereCancelled() throws Exception {
    var connection = new Connection(settings, InsecureChannelCredentials.create());
    var writer = Executors.newSingleThreadScheduledExecutor();
    var gate = new CompletableFuture<Void>();
    try {
      writer.execute(gate::join);
      var session = new Session(connection, writer, false, () -> {});
      var start = SessionCommand.newBuilder().setStart(RunRequest.getDefaultInstance());
      IntStream.range(0, 4).mapToObj(i -> session.start(start, null)).toList().get(1).cancel();
      gate.complete(null);
      var ids = received.take().getCommandsList().stream().map(SessionCommand::getId).toList();
      assertEquals(List.of(1L, 3L, 4L), ids);
    } finally {
      connection.close();
      writer.shutdownNow();
    }
  }

  @Test
  void eachOfManyThreadsGetsItsOwnOutputs() throws Exception {
    List<Callable<Void>> callers = new ArrayList<>();
    for (long n = 0; n < 400; n++) {
      var input = Map.of("n", n);
      callers.add(
          () -> {
            assertEquals(List.of(input), client.run("Echo", input).pins().get("input"));
            return null;
          });
    }
    var threads = Executors.newFixedThreadPool(16);
    try {
      for (var caller : threads.invokeAll(callers)) {
        caller.get();
      }
    } finally {
      threads.shutdownNow();
    }
    assertEquals(1, sessions.get());
  }

  @Test
  void aCancelledContextEndsItsRunAndNotTheSession() throws Exception {
    try (var context = Context.current().withCancellation();
        RunStream run = client.stream("Wait", Map.of())) {
      Iterator<Output> outputs = run.iterator();
      context.run(outputs::next);
      context.cancel(null);
      awaitCancel();
      assertFails(Status.Code.CANCELLED, outputs::hasNext);
    }
    assertEquals(1, client.run("Echo", Map.of()).outputs().size());
    assertEquals(1, sessions.get());
  }

  @Test
  void aDeadlineCancelsARunWhoseReaderIsBusy() throws Exception {
    // On a busy machine a short deadline can pass before the run has begun, which shows nothing.
    for (var limit = Duration.ofMillis(200); ; limit = limit.multipliedBy(3)) {
      received.clear();
      var options = RunOptions.builder().deadline(limit).build();
      try (RunStream run = client.stream("Wait", Map.of(), options)) {
        Iterator<Output> outputs = run.iterator();
        try {
          outputs.next();
        } catch (CallException early) {
          assertEquals(Status.Code.DEADLINE_EXCEEDED, early.status());
          continue;
        }
        awaitCancel();
        assertFails(Status.Code.DEADLINE_EXCEEDED, outputs::hasNext);
        return;
      }
    }
  }

  @Test
  void anInterruptCancelsTheRunAndStaysSet() throws Exception {
    try (RunStream run = client.stream("Wait", Map.of())) {
      Iterator<Output> outputs = run.iterator();
      outputs.next();
      Thread.currentThread().interrupt();
      assertFails(Status.Code.CANCELLED, outputs::hasNext);
      assertTrue(Thread.interrupted());
      awaitCancel();
    }
  }

  @Test
  void aClientThatBalancesClosesASessionThatItHasLeft() throws Exception {
    try (Client balanced = settings.balance(true).build()) {
      Collections.nCopies(17, Map.of()).forEach(input -> balanced.run("Echo", input));
      assertTrue(sessions.get() > 1);
      halfClosed.await();
    }
  }

  @Test
  void aClientThatBalancesLearnsFromAnySessionThatTheHostHasNone() throws Exception {
    var connection = new Connection(settings.balance(true), InsecureChannelCredentials.create());
    try {
      Attempt.Opener<List<Frame>> ownCall = deadline -> null;
      var opener = connection.sessions.opener(RunRequest.getDefaultInstance(), "", ownCall);
      // The first session is left waiting, and the client has moved on to another, which works.
      var first = new CompletableFuture<StreamObserver<SessionResponse>>();
      unanswered.set(first);
      Attempt<List<Frame>> waiting = opener.open(null);
      first.get();
      IntStream.range(0, 16).forEach(i -> opener.open(null));

      first.get().onError(Status.UNIMPLEMENTED.asException());
      assertNull(waiting.next());
      assertEquals(Attempt.Fate.NOT_CARRIED, waiting.end().fate());
      assertNull(opener.open(null));
    } finally {
      connection.close();
    }
  }

  @Test
  void closingTheClientEndsItsRunsAndItsThread() throws Exception {
    // The thread stays for as long as a run has a deadline ahead.
    var options = RunOptions.builder().deadline(Duration.ofHours(1)).build();
    Iterator<Output> outputs = client.stream("Wait", Map.of(), options).iterator();
    outputs.next();
    List<Thread> writers =
        Thread.getAllStackTraces().keySet().stream()
            .filter(thread -> thread.getName().equals("blockhost-session"))
            .toList();
    assertFalse(writers.isEmpty());
    client.close();
    assertFails(Status.Code.CANCELLED, outputs::hasNext);
    assertFails(Status.Code.CANCELLED, () -> client.run("Echo", Map.of()));
    for (Thread writer : writers) {
      assertTrue(writer.isDaemon());
      writer.join();
    }
  }

  private void awaitCancel() throws InterruptedException {
    List<SessionCommand> commands;
    do {
      commands = received.take().getCommandsList();
    } while (commands.stream().noneMatch(SessionCommand::getCancel));
  }

  private static void assertFails(Status.Code status, Executable read) {
    assertEquals(status, assertThrows(CallException.class, read).status());
  }

  private static final class Silence implements StreamObserver<SessionRequest> {
    @Override
    public void onNext(SessionRequest request) {}

    @Override
    public void onError(Throwable cause) {}

    @Override
    public void onCompleted() {}
  }

  /** Answers each start with its input. Only a run of the block "Echo" then ends. */
  private final class Echo implements StreamObserver<SessionRequest> {
    private final StreamObserver<SessionResponse> responses;

    Echo(StreamObserver<SessionResponse> responses) {
      this.responses = responses;
    }

    @Override
    public void onNext(SessionRequest request) {
      received.add(request);
      request.getCommandsList().stream().filter(SessionCommand::hasStart).forEach(this::answer);
    }

    @Override
    public void onError(Throwable cause) {}

    @Override
    public void onCompleted() {
      halfClosed.countDown();
      responses.onCompleted();
    }

    private void answer(SessionCommand command) {
      RunRequest start = command.getStart();
      var output = OutputFrame.newBuilder().setName("input").setValueJson(start.getInputJson());
      var event = SessionEvent.newBuilder().setId(command.getId());
      event.addFrames(Frame.newBuilder().setOutput(output));
      if (start.getBlock().equals("Echo")) {
        event.addFrames(Frame.newBuilder().setDone(DoneFrame.newBuilder()));
      }
      responses.onNext(SessionResponse.newBuilder().addEvents(event).build());
    }
  }
}
