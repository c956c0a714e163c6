package blockhost.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import blockhost.v1.AttachRunRequest;
import blockhost.v1.AttachRunResponse;
import blockhost.v1.BlockServiceGrpc;
import blockhost.v1.DoneFrame;
import blockhost.v1.Frame;
import blockhost.v1.OutputFrame;
import blockhost.v1.RunRequest;
import blockhost.v1.RunResponse;
import blockhost.v1.StartedFrame;
import io.grpc.Context;
import io.grpc.Server;
import io.grpc.Status;
import io.grpc.health.v1.HealthCheckResponse.ServingStatus;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.protobuf.services.HealthStatusManager;
import io.grpc.stub.ServerCallStreamObserver;
import io.grpc.stub.StreamObserver;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.function.Executable;

/** What is particular to this client. The conformance table covers what all clients share. */
@Timeout(120)
class ClientTest {
  private static final Frame STARTED =
      Frame.newBuilder().setStarted(StartedFrame.newBuilder()).build();
  private static final Frame DONE = Frame.newBuilder().setDone(DoneFrame.newBuilder()).build();

  private final CountDownLatch cancelled = new CountDownLatch(1);
  private final AtomicInteger attaches = new AtomicInteger();
  private final HealthStatusManager health = new HealthStatusManager();
  private Server server;
  private Client client;

  @AfterEach
  void stop() {
    if (server != null) {
      client.close();
      server.shutdownNow();
    }
  }

  @Test
  void aReaderThatStopsHoldsTheSenderBack() throws Exception {
    RunResponse piece = response(output("\"" + "x".repeat(100_000) + "\"", false));
    AtomicInteger sent = new AtomicInteger();
    serve(
        call ->
            call.setOnReadyHandler(
                () -> {
                  while (call.isReady() && sent.incrementAndGet() < 1000) {
                    call.onNext(piece);
                  }
                }));
    try (RunStream run = client.stream("B", Map.of())) {
      Iterator<Output> outputs = run.iterator();
      outputs.next();
      for (int before = -1; before != sent.get(); Thread.sleep(200)) {
        before = sent.get();
      }
      assertTrue(sent.get() < 200, sent + " were sent");
      while (sent.get() < 300) {
        assertEquals("a", outputs.next().name());
      }
    }
  }

  @Test
  void anotherThreadCanCloseAQuietStream() throws Exception {
    serve(call -> call.onNext(response(STARTED, output("1", false))));
    RunStream run = client.stream("B", Map.of());
    Iterator<Output> outputs = run.iterator();
    outputs.next();
    CompletableFuture.delayedExecutor(50, TimeUnit.MILLISECONDS).execute(run::close);
    assertCancels(outputs::hasNext);
  }

  @Test
  void anInterruptCancelsTheRunAndStaysSet() throws Exception {
    serve(call -> call.onNext(response(STARTED)));
    var error = assertThrows(CallException.class, () -> runAnd(Thread.currentThread()::interrupt));
    assertTrue(Thread.interrupted());
    assertEquals(Status.Code.CANCELLED, error.status());
    cancelled.await();
  }

  @Test
  void closingTheClientCancelsItsRunsAndRefusesNewOnes() throws Exception {
    serve(call -> call.onNext(response(STARTED)));
    assertCancels(() -> runAnd(client::close));
    assertCancels(() -> client.getBlock("B"));
  }

  @Test
  void aCallbackThatThrowsCancelsTheRun() throws Exception {
    serve(call -> call.onNext(response(STARTED)));
    assertThrows(NumberFormatException.class, () -> runAnd(() -> Integer.parseInt("x")));
    cancelled.await();
  }

  @Test
  void closingAJavaStreamCancelsTheRun() throws Exception {
    serve(call -> call.onNext(response(STARTED, output("1", false))));
    RunStream run = client.stream("B", Map.of());
    try (var outputs = run.stream()) {
      assertEquals(1L, outputs.findFirst().orElseThrow().value());
    }
    cancelled.await();
    assertThrows(IllegalStateException.class, run::iterator);
  }

  @Test
  void aDoneFrameInTheMiddleOfAValueIsAnErrorThatKeepsEarlierOutputs() throws Exception {
    serve(
        call -> {
          call.onNext(response(STARTED, output("1", false), output("2", true), DONE));
          call.onCompleted();
        });
    var error = assertThrows(IncompleteException.class, () -> client.run("B", Map.of()));
    assertEquals(List.of(new Output("a", "1", false)), error.outputs());
  }

  @Test
  void aRunThatResumesIsReportedAsStartedOnce() throws Exception {
    serve(
        call -> {
          call.onNext(response(STARTED));
          call.onError(Status.UNAVAILABLE.asException());
        });
    List<RunInfo> starts = new ArrayList<>();
    client.run("B", Map.of(), keyed().onStarted(starts::add).build());
    assertEquals(1, attaches.get());
    assertEquals(1, starts.size());
  }

  @Test
  void aKeyedRunDoesNotResumeAfterItsContextIsCancelled() throws Exception {
    serve(call -> call.onNext(response(STARTED)));
    // A client that took the cancellation for a loss would outlast the test's own time limit.
    try (Client patient =
            Client.builder("127.0.0.1:" + server.getPort()).resumeFor(Duration.ofHours(1)).build();
        var context = Context.current().withCancellation()) {
      var options = keyed().onStarted(run -> context.cancel(null)).build();
      assertCancels(() -> context.run(() -> patient.run("B", Map.of(), options)));
    }
    assertEquals(0, attaches.get());
  }

  @Test
  void aClientThatBalancesSendsNothingToAReplicaThatDrains() throws Exception {
    serve(call -> call.onError(Status.INTERNAL.asException()));
    health.setStatus(BlockServiceGrpc.SERVICE_NAME, ServingStatus.NOT_SERVING);
    try (Client balanced = Client.builder("127.0.0.1:" + server.getPort()).balance(true).build()) {
      assertTrue(assertThrows(CallException.class, () -> balanced.run("B", Map.of())).notSent());
    }
  }

  @Test
  void aSecretThatHasNoJsonFormIsNotQuoted() {
    var broken = new RawJson("hunter2");
    List<Executable> uses =
        List.of(
            () -> RunOptions.builder().inlineCredential("credentials", Map.of("api_key", broken)),
            () -> Credential.builder("id", "example", "api_key").field("api_key", broken).build());
    for (Executable use : uses) {
      for (Throwable e = assertThrows(IllegalArgumentException.class, use);
          e != null;
          e = e.getCause()) {
        assertFalse(e.toString().contains("hunter2"));
      }
    }
  }

  @Test
  void eachCodeOfTheProtoKeepsItsName() {
    for (var value : blockhost.v1.ErrorCode.getDescriptor().getValues()) {
      String expected = value.getName().replace("UNSPECIFIED", "INTERNAL");
      assertEquals(expected, "ERROR_CODE_" + ErrorCode.of(blockhost.v1.ErrorCode.valueOf(value)));
    }
  }

  @Test
  void aNegativeDurationKeepsItsValueForTheHostToRefuse() {
    var timeout =
        RunOptions.builder().timeout(Duration.ofMillis(-1500)).build().request.getTimeout();
    assertEquals(-1, timeout.getSeconds());
    assertEquals(-500_000_000, timeout.getNanos());
  }

  @Test
  void wrongSettingsAreNamedAndATokenIsNeverQuoted() {
    var error =
        assertThrows(IllegalArgumentException.class, () -> Client.connect("http://127.0.0.1:1"));
    assertTrue(error.getMessage().contains("HOST:PORT, dns:///HOST:PORT or unix:PATH"));
    Client.Builder builder = Client.builder("127.0.0.1:1");
    error = assertThrows(IllegalArgumentException.class, () -> builder.token("hunter\n2"));
    assertFalse(error.getMessage().contains("hunter"));
  }

  private static RunOptions.Builder keyed() {
    return RunOptions.builder().idempotencyKey("k");
  }

  private void runAnd(Runnable onStarted) {
    client.run("B", Map.of(), RunOptions.builder().onStarted(run -> onStarted.run()).build());
  }

  private void assertCancels(Executable read) throws InterruptedException {
    assertEquals(Status.Code.CANCELLED, assertThrows(CallException.class, read).status());
    cancelled.await();
  }

  private void serve(Consumer<ServerCallStreamObserver<RunResponse>> script) throws IOException {
    var service =
        new BlockServiceGrpc.BlockServiceImplBase() {
          @Override
          public void run(RunRequest request, StreamObserver<RunResponse> observer) {
            var call = (ServerCallStreamObserver<RunResponse>) observer;
            call.setOnCancelHandler(cancelled::countDown);
            script.accept(call);
          }

          @Override
          public void attachRun(AttachRunRequest request, StreamObserver<AttachRunResponse> call) {
            attaches.incrementAndGet();
            call.onNext(AttachRunResponse.newBuilder().addFrames(STARTED).addFrames(DONE).build());
            call.onCompleted();
          }
        };
    var loopback = new InetSocketAddress("127.0.0.1", 0);
    server =
        NettyServerBuilder.forAddress(loopback)
            .addService(service)
            .addService(health.getHealthService())
            .build()
            .start();
    client = Client.connect("127.0.0.1:" + server.getPort());
  }

  private static RunResponse response(Frame... frames) {
    return RunResponse.newBuilder().addAllFrames(List.of(frames)).build();
  }

  private static Frame output(String json, boolean partial) {
    var frame = OutputFrame.newBuilder().setName("a").setValueJson(json).setPartial(partial);
    return Frame.newBuilder().setOutput(frame).build();
  }
}
