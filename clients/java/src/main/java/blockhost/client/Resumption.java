package blockhost.client;

import io.grpc.Status;
import java.time.Duration;
import java.util.EnumSet;
import java.util.Optional;
import java.util.Set;

/** Decides whether and when a keyed run or batch tries again after its call was lost. */
final class Resumption {
  // Besides UNAVAILABLE, these are what a reset stream or a server that exits looks like.
  private static final Set<Status.Code> LOST =
      EnumSet.of(
          Status.Code.UNAVAILABLE,
          Status.Code.UNKNOWN,
          Status.Code.INTERNAL,
          Status.Code.CANCELLED);
  // An attempt that lasts this long has recovered, even if its run was silent.
  private static final Duration STEADY = Duration.ofSeconds(10);

  private final Duration limit;
  private Backoff backoff;
  private long lostAt;
  private long progressAtLoss;
  private boolean answered;
  private long answeredAt;

  Resumption(Duration limit) {
    this.limit = limit;
  }

  /** Whether an attempt that ended early, with this error or with none, was lost. */
  static boolean isLoss(CallException error) {
    return error == null || (LOST.contains(error.status()) && !error.refused() && !error.notSent());
  }

  /** The failure of a call whose run the host no longer has. */
  static CallException forgotten() {
    String message =
        "the connection was lost, and the host no longer has the run, so its outcome is unknown;"
            + " a host keeps its runs across restarts and replicas only with --state";
    return new CallException(Status.DATA_LOSS.withDescription(message), false);
  }

  /** Notes that the current attempt has given frames. */
  void noteAnswer() {
    if (!answered) {
      answered = true;
      answeredAt = System.nanoTime();
    }
  }

  /**
   * Returns the pause before the next attempt, or nothing if the time for resuming has passed.
   *
   * @param progress how many outputs or items the caller has been given
   */
  Optional<Duration> pauseAfterLoss(long progress) {
    long now = System.nanoTime();
    boolean steady = answered && now - answeredAt >= STEADY.toNanos();
    answered = false;
    if (backoff == null || steady || progress > progressAtLoss) {
      backoff = new Backoff();
      lostAt = now;
      progressAtLoss = progress;
    }
    return Optional.of(backoff.next())
        .filter(pause -> pause.plusNanos(now - lostAt).compareTo(limit) <= 0);
  }
}
