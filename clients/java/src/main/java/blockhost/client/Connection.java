package blockhost.client;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import blockhost.v1.BlockServiceGrpc;
import io.grpc.CallOptions;
import io.grpc.ChannelCredentials;
import io.grpc.ClientCall;
import io.grpc.ConnectivityState;
import io.grpc.Deadline;
import io.grpc.Grpc;
import io.grpc.ManagedChannel;
import io.grpc.ManagedChannelBuilder;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** A gRPC channel, with what each call on it needs. */
final class Connection {
  private static final Metadata.Key<String> AUTHORIZATION =
      Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER);
  private static final Metadata.Key<String> TRACEPARENT =
      Metadata.Key.of("traceparent", Metadata.ASCII_STRING_MARSHALLER);
  private static final Duration LONGEST_PING = Duration.ofSeconds(20);
  // The health check moves calls away from a replica that drains.
  private static final Map<String, ?> BALANCED =
      Map.of(
          "loadBalancingConfig", List.of(Map.of("round_robin", Map.of())),
          "healthCheckConfig", Map.of("serviceName", BlockServiceGrpc.SERVICE_NAME));

  final int retries;
  final Duration resumeFor;
  final Sessions sessions; // Null without multiplex.
  final Set<Call<?>> calls = ConcurrentHashMap.newKeySet();
  private final String token;
  private final ManagedChannel channel;
  private volatile boolean closed;

  Connection(Client.Builder settings, ChannelCredentials credentials) {
    token = settings.token;
    retries = settings.retries;
    resumeFor = settings.resumeFor;
    Address address = Address.parse(settings.address);
    long keepalive = NANOSECONDS.convert(settings.keepalive);
    ManagedChannelBuilder<?> builder =
        Grpc.newChannelBuilder(address.target(), credentials)
            .proxyDetector(Proxies.detector(settings.proxy, address, System.getenv()))
            // A retry policy from DNS could run a block twice.
            .disableServiceConfigLookUp()
            // Notices a host that vanished during a quiet run.
            .keepAliveTime(keepalive, NANOSECONDS)
            .keepAliveTimeout(Math.min(keepalive, LONGEST_PING.toNanos()), NANOSECONDS)
            // Listeners only add to a queue.
            .directExecutor();
    if (settings.balance) {
      builder.defaultServiceConfig(BALANCED);
    }
    if (settings.serverName != null) {
      builder.overrideAuthority(settings.serverName);
    } else if (address.isUnix()) {
      builder.overrideAuthority("localhost");
    }
    channel = builder.build();
    sessions = settings.multiplex ? new Sessions(this, settings.balance) : null;
  }

  /** Starts a gRPC call. The deadline may be null, and the traceparent may be empty. */
  <Q, R> ClientCall<Q, R> start(
      MethodDescriptor<Q, R> method,
      Deadline deadline,
      String traceparent,
      EndListener<R> listener) {
    // gRPC would wait up to two minutes before it notices a restarted host.
    if (channel.getState(false) == ConnectivityState.TRANSIENT_FAILURE) {
      channel.resetConnectBackoff();
    }
    Metadata headers = new Metadata();
    if (!token.isEmpty()) {
      headers.put(AUTHORIZATION, "Bearer " + token);
    }
    if (!traceparent.isEmpty()) {
      headers.put(TRACEPARENT, traceparent);
    }
    CallOptions options =
        CallOptions.DEFAULT.withDeadline(deadline).withStreamTracerFactory(listener.tracer());
    ClientCall<Q, R> call = channel.newCall(method, options);
    call.start(listener, headers);
    return call;
  }

  boolean isClosed() {
    return closed;
  }

  void close() {
    // A call that registers after this sees the flag, so each one ends as cancelled.
    closed = true;
    calls.forEach(Call::cancel);
    channel.shutdownNow();
    if (sessions != null) {
      sessions.close();
    }
  }
}
