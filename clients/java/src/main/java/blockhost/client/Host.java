package blockhost.client;

import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Consumer;

/** {@code blockhost serve} as a child process. It exits with this JVM, however this JVM ends. */
public final class Host implements AutoCloseable {
  private final HostProcess process;
  private final HostProcess.ReadyLine ready;

  private Host(HostProcess process, HostProcess.ReadyLine ready) {
    this.process = process;
    this.ready = ready;
  }

  /** Short for {@code builder(args).start()}. */
  public static Host start(String... args) {
    return builder(args).start();
  }

  /**
   * Settings for {@code blockhost serve ARGS}. The host listens on a free loopback port unless the
   * arguments have {@code --listen}.
   */
  public static Builder builder(String... args) {
    return new Builder(List.of(args));
  }

  /** For {@link Client#connect}. */
  public String address() {
    return ready.listen().get(0);
  }

  /** One for each {@code --listen}. */
  public List<String> addresses() {
    return List.copyOf(ready.listen());
  }

  /** The address of the admin port, if it is on. */
  public Optional<String> admin() {
    return Optional.ofNullable(ready.admin());
  }

  public long pid() {
    return ready.pid();
  }

  /** Lets the host drain, and kills it after the timeout. A second call does nothing. */
  public void stop(Duration timeout) {
    process.stop(timeout);
  }

  /** Stops the host with a timeout of 60 seconds. */
  @Override
  public void close() {
    stop(Duration.ofSeconds(60));
  }

  /** Every setting is optional. */
  public static final class Builder {
    private final List<String> args;
    private final Map<String, String> env = new HashMap<>();
    private List<String> command = List.of("blockhost");
    private Path directory;
    private Duration timeout = Duration.ofSeconds(120);
    private Consumer<String> onLog = System.err::println;

    private Builder(List<String> args) {
      this.args = args;
    }

    /** How to start blockhost, such as {@code "python", "-m", "blockhost"}. */
    public Builder command(String... command) {
      this.command = List.of(command);
      return this;
    }

    /** Adds a variable to those of this process. */
    public Builder env(String name, String value) {
      env.put(name, value);
      return this;
    }

    /** The host's working directory. */
    public Builder directory(Path directory) {
      this.directory = Objects.requireNonNull(directory);
      return this;
    }

    /** How long to wait until the host is ready. Default 120 seconds. */
    public Builder timeout(Duration timeout) {
      this.timeout = Objects.requireNonNull(timeout);
      return this;
    }

    /**
     * Gets each line of the host's log, on another thread. By default they go to standard error.
     */
    public Builder onLog(Consumer<String> callback) {
      onLog = Objects.requireNonNull(callback);
      return this;
    }

    /**
     * Starts the host and waits until it is ready.
     *
     * @throws StartException if it cannot be started, exits, or is not ready in time
     */
    public Host start() {
      HostProcess process = new HostProcess(spawn(), onLog);
      return new Host(process, process.awaitReady(timeout));
    }

    private Process spawn() {
      List<String> words = new ArrayList<>(command);
      words.addAll(List.of("serve", "--exit-with-stdin"));
      if (args.stream().noneMatch(arg -> arg.equals("--listen") || arg.startsWith("--listen="))) {
        words.addAll(List.of("--listen", "127.0.0.1:0"));
      }
      words.addAll(args);
      ProcessBuilder builder = new ProcessBuilder(words);
      builder.directory(directory == null ? null : directory.toFile()).environment().putAll(env);
      try {
        return builder.start();
      } catch (IOException e) {
        throw new StartException(e.getMessage() + ": put it on PATH, or name it with command()", e);
      }
    }
  }
}
