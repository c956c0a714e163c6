package blockhost.client;

import java.util.Optional;

/**
 * A finished item of a batch.
 *
 * @param index the position of its input
 * @param result what it yielded and used, up to its failure if it failed
 * @param error present if it failed
 */
public record BatchResult(int index, Result result, Optional<RunException> error) {
  /** Returns the result, or throws the error. */
  public Result orThrow() {
    if (error.isPresent()) {
      throw error.get();
    }
    return result;
  }
}
