package blockhost.client;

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
import java.nio.file.Path;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.regex.Pattern;

/** A gRPC channel, with what each call on it needs. */
final class Connection {
  private static final Metadata.Key<String> AUTHORIZATION =
      Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER);
  private static final Pattern HOST_AND_PORT = Pattern.compile("(\\[[^]]+]|[^\\s:/]+):\\d+");
  private static final String UNIX = "unix:";

  final int retries;
  final Set<Call<?, ?>> calls = ConcurrentHashMap.newKeySet();
  private final String token;
  private final ManagedChannel channel;

  Connection(
      String address,
      ChannelCredentials credentials,
      String serverName,
      String token,
      int retries) {
    this.token = token;
    this.retries = retries;
    ManagedChannelBuilder<?> builder =
        Grpc.newChannelBuilder(target(address), credentials)
            // Connect directly, so that the JVM's proxy never receives a call or its token.
            .proxyDetector(socketAddress -> null)
            // A retry policy from DNS could run a block twice.
            .disableServiceConfigLookUp()
            // Notices a host that vanished during a quiet run.
            .keepAliveTime(60, TimeUnit.SECONDS)
            // Listeners only add to a queue.
            .directExecutor();
    if (serverName != null) {
      builder.overrideAuthority(serverName);
    } else if (address.startsWith(UNIX)) {
      builder.overrideAuthority("localhost");
    }
    channel = builder.build();
  }

  private static String target(String address) {
    if (address.startsWith(UNIX) && address.length() > UNIX.length()) {
      Path socket = Path.of(address.substring(UNIX.length())).toAbsolutePath();
      return "unix://" + socket.toUri().getRawPath();
    }
    if (!HOST_AND_PORT.matcher(address).matches()) {
      throw new IllegalArgumentException(
          "the address must be HOST:PORT or unix:PATH, not \"" + address + "\"");
    }
    return "dns:///" + address.replace("[", "%5B").replace("]", "%5D");
  }

  <Q, R> ClientCall<Q, R> start(
      MethodDescriptor<Q, R> method, Deadline deadline, ClientCall.Listener<R> listener) {
    // gRPC would wait up to two minutes before it notices a restarted host.
    if (channel.getState(false) == ConnectivityState.TRANSIENT_FAILURE) {
      channel.resetConnectBackoff();
    }
    Metadata headers = new Metadata();
    if (!token.isEmpty()) {
      headers.put(AUTHORIZATION, "Bearer " + token);
    }
    ClientCall<Q, R> call = channel.newCall(method, CallOptions.DEFAULT.withDeadline(deadline));
    call.start(listener, headers);
    return call;
  }

  boolean isClosed() {
    return channel.isShutdown();
  }

  void close() {
    channel.shutdown();
    calls.forEach(Call::cancel);
    channel.shutdownNow();
  }
}
