package blockhost.client;

import java.util.List;

/** The root of this package's exceptions. */
public abstract class ClientException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  private Output[] outputs = {};

  ClientException(String message, Throwable cause) {
    super(message, cause);
  }

  /**
   * What {@link Client#run}, or an item of a batch, had collected when it failed. Those values stay
   * valid.
   */
  public List<Output> outputs() {
    return List.of(outputs);
  }

  void keep(List<Output> collected) {
    outputs = collected.toArray(Output[]::new);
  }
}
