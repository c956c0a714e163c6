package blockhost.client;

import java.io.Serializable;

/**
 * One whole value on one pin.
 *
 * @param name the pin
 * @param json the value, exactly as the host wrote it
 * @param redacted whether a secret in the value was replaced by "[REDACTED]"
 */
public record Output(String name, String json, boolean redacted) implements Serializable {
  /**
   * Parses the value into a Map (in the host's order), List, String, Boolean, Double, Long or null.
   * An integer that a Long cannot hold is a BigInteger.
   */
  public Object value() {
    return Json.parse(json);
  }

  /**
   * Parses the value into a type of yours, such as a record, by Jackson's rules. Unknown properties
   * are ignored.
   *
   * @throws IllegalArgumentException if the value does not fit; a number is never cut to fit
   */
  public <T> T value(Class<T> type) {
    return Json.parse(json, type);
  }
}
