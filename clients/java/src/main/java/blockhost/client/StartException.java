package blockhost.client;

/** A child host did not become ready. The message ends with the last lines of its log. */
public final class StartException extends ClientException {
  private static final long serialVersionUID = 1L;

  StartException(String message, Throwable cause) {
    super(message, cause);
  }
}
