package blockhost.client;

import blockhost.client.Attempt.End;
import blockhost.client.Attempt.Fate;
import io.grpc.Attributes;
import io.grpc.ClientCall;
import io.grpc.ClientStreamTracer;
import io.grpc.Metadata;
import io.grpc.Status;

/** Listens to a gRPC call, and works out at its end whether the host can have acted on it. */
abstract class EndListener<R> extends ClientCall.Listener<R> {
  private static final Metadata.Key<String> ACCEPTED =
      Metadata.Key.of("blockhost-accepted", Metadata.ASCII_STRING_MARSHALLER);

  private volatile boolean connected;

  abstract void onEnd(End end);

  /** Notes whether gRPC ever put the call on a connection. It belongs in the call's options. */
  final ClientStreamTracer.Factory tracer() {
    return new ClientStreamTracer.Factory() {
      @Override
      public ClientStreamTracer newClientStreamTracer(
          ClientStreamTracer.StreamInfo info, Metadata headers) {
        return new ClientStreamTracer() {
          @Override
          public void streamCreated(Attributes transport, Metadata sent) {
            connected = true;
          }
        };
      }
    };
  }

  @Override
  public final void onClose(Status status, Metadata trailers) {
    Fate fate = Fate.UNKNOWN;
    if ("false".equals(trailers.get(ACCEPTED))) {
      fate = Fate.REFUSED;
    } else if (!connected && status.getCode() == Status.Code.UNAVAILABLE) {
      fate = Fate.NOT_SENT;
    }
    onEnd(new End(status, fate));
  }
}
