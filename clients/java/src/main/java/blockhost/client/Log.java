package blockhost.client;

import java.time.Instant;

/**
 * A line that a block logged or printed.
 *
 * @param level DEBUG, INFO, WARNING or ERROR
 * @param message with secrets redacted
 * @param time when it was written
 * @param run the run that wrote it
 */
public record Log(System.Logger.Level level, String message, Instant time, RunInfo run) {}
