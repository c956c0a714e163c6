package blockhost.client;

import java.util.Objects;

/**
 * JSON text that is sent as written. It can be a whole input or any part of one, so it also passes
 * an {@link Output#json()} on, or what your own JSON library wrote.
 *
 * @param text one JSON value
 */
public record RawJson(String text) {
  public RawJson {
    Objects.requireNonNull(text, "text");
  }
}
