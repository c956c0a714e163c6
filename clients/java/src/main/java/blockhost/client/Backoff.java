package blockhost.client;

import java.time.Duration;
import java.util.concurrent.ThreadLocalRandom;

/** Pauses that double from 100 ms to 2 s, with some jitter. */
final class Backoff {
  private static final long LONGEST_MILLIS = 2000;

  private long millis = 100;

  Duration next() {
    long pause = (long) (millis * ThreadLocalRandom.current().nextDouble(0.75, 1.25));
    millis = Math.min(2 * millis, LONGEST_MILLIS);
    return Duration.ofMillis(pause);
  }
}
