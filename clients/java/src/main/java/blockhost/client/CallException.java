package blockhost.client;

import io.grpc.Status;

/** The call ended with a gRPC status. */
public final class CallException extends ClientException {
  private static final long serialVersionUID = 1L;

  private final Status.Code status;
  private final boolean refused;
  private final boolean notSent;

  /** Public so that tests of your own code can make one. */
  public CallException(Status status, boolean refused) {
    this(status, refused, false);
  }

  /** Public so that tests of your own code can make one. */
  public CallException(Status status, boolean refused, boolean notSent) {
    super(describe(status), status.getCause());
    this.status = status.getCode();
    this.refused = refused;
    this.notSent = notSent;
  }

  public Status.Code status() {
    return status;
  }

  /**
   * True if the host did not accept the call, so nothing ran. If this and {@link #notSent} are both
   * false, the outcome is unknown, and a retry without a key may run the block twice.
   */
  public boolean refused() {
    return refused;
  }

  /** True if no host was reached, so nothing ran: the name, the connection or TLS failed. */
  public boolean notSent() {
    return notSent;
  }

  private static String describe(Status status) {
    String text = status.getCode().name();
    if (status.getDescription() != null) {
      text += ": " + status.getDescription();
    }
    // For a failed connection gRPC says only "io exception", and the cause has the address.
    return status.getCause() == null ? text : text + " (" + status.getCause().getMessage() + ")";
  }
}
