package blockhost.client;

/** The stream ended without a final frame, so the outcome is unknown. */
public final class IncompleteException extends ClientException {
  private static final long serialVersionUID = 1L;

  /** Public so that tests of your own code can make one. */
  public IncompleteException(String message) {
    super(message, null);
  }
}
