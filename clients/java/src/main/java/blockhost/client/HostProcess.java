package blockhost.client;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.io.BufferedReader;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeoutException;
import java.util.function.Consumer;

/**
 * The pipes of a child host. The child exits when its standard input closes, and the kernel closes
 * it however this JVM ends.
 */
final class HostProcess {
  private static final int KEPT_LOG_LINES = 20;

  record ReadyLine(boolean ready, List<String> listen, String admin, long pid) {}

  private final Process process;
  private final Deque<String> lastLines = new ConcurrentLinkedDeque<>();
  // Null if the child has exited.
  private final CompletableFuture<ReadyLine> ready = new CompletableFuture<>();
  private final Thread logReader;

  HostProcess(Process process, Consumer<String> onLog) {
    this.process = process;
    Consumer<String> keep = this::keep;
    logReader = follow(process.errorReader(UTF_8), keep.andThen(onLog));
    follow(process.inputReader(UTF_8), this::readReadyLine);
    process.onExit().thenRun(() -> ready.complete(null));
  }

  ReadyLine awaitReady(Duration timeout) {
    try {
      ReadyLine line = ready.get(NANOSECONDS.convert(timeout), NANOSECONDS);
      if (line != null) {
        return line;
      }
      throw fail("the host exited with status " + process.exitValue() + " before it was ready");
    } catch (TimeoutException | ExecutionException e) {
      throw fail("the host was not ready after " + timeout.toMillis() + " ms");
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw fail("interrupted while the host was starting");
    }
  }

  void stop(Duration timeout) {
    try {
      process.getOutputStream().close();
      if (process.waitFor(NANOSECONDS.convert(timeout), NANOSECONDS)) {
        return;
      }
    } catch (IOException e) {
      // The pipe cannot tell the host to exit, so the signal below does.
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
    // Unlike Process.destroyForcibly, this leaves the rest of the log to be read.
    process.toHandle().destroyForcibly();
    process.onExit().join();
  }

  private StartException fail(String cause) {
    stop(Duration.ZERO);
    try {
      logReader.join(1000); // A grandchild can hold the pipe open.
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
    List<String> lines = new ArrayList<>(lastLines);
    lines.add(0, cause);
    return new StartException(String.join("\n", lines), null);
  }

  private void keep(String line) {
    lastLines.add(line);
    if (lastLines.size() > KEPT_LOG_LINES) {
      lastLines.remove();
    }
  }

  private void readReadyLine(String text) {
    try {
      ReadyLine line = Json.parse(text, ReadyLine.class);
      if (line != null && line.ready()) {
        ready.complete(line);
      }
    } catch (IllegalArgumentException e) {
      // A wrapper such as `uv run` may print lines of its own.
    }
  }

  private static Thread follow(BufferedReader pipe, Consumer<String> onLine) {
    Thread thread = new Thread(() -> readLines(pipe, onLine), "blockhost-output");
    thread.setDaemon(true);
    thread.start();
    return thread;
  }

  private static void readLines(BufferedReader pipe, Consumer<String> onLine) {
    try (pipe) {
      for (String line = pipe.readLine(); line != null; line = pipe.readLine()) {
        try {
          onLine.accept(line);
        } catch (RuntimeException e) {
          // Reading must go on, or the host would lose its log.
          Thread self = Thread.currentThread();
          self.getUncaughtExceptionHandler().uncaughtException(self, e);
        }
      }
    } catch (IOException e) {
      // The child is gone.
    }
  }
}
