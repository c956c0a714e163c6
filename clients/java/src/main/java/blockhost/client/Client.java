package blockhost.client;

import static java.nio.charset.StandardCharsets.UTF_8;

import blockhost.v1.Block;
import blockhost.v1.BlockServiceGrpc;
import blockhost.v1.CancelRunRequest;
import blockhost.v1.CredentialInfo;
import blockhost.v1.DeleteCredentialRequest;
import blockhost.v1.DeleteFileRequest;
import blockhost.v1.FileInfo;
import blockhost.v1.GetBlockRequest;
import blockhost.v1.GetFileRequest;
import blockhost.v1.GetRunRequest;
import blockhost.v1.ListBlocksRequest;
import blockhost.v1.ListCredentialsRequest;
import blockhost.v1.LoadFailure;
import blockhost.v1.RunBatchRequest;
import blockhost.v1.RunStatus;
import io.grpc.ChannelCredentials;
import io.grpc.InsecureChannelCredentials;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import io.grpc.TlsChannelCredentials;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;

/**
 * A connection to one host or a pool, which threads may share. It connects on first use.
 *
 * <p>A block is named by its id or its name. An input is a Map, a record or a bean, written by
 * Jackson's rules, or a {@link RawJson}. One that has no JSON form, such as NaN, is an {@link
 * IllegalArgumentException}. A failure to read or write a local file is an {@link IOException}.
 * Every other failure is a {@link ClientException}.
 */
public final class Client implements AutoCloseable {
  private final Connection connection;
  private final Duration lookupDeadline;

  private Client(Connection connection, Duration lookupDeadline) {
    this.connection = connection;
    this.lookupDeadline = lookupDeadline;
  }

  /** A client with no token and no TLS. The address is as for {@link #builder}. */
  public static Client connect(String address) {
    return builder(address).build();
  }

  /** Settings for a client for {@code HOST:PORT}, {@code dns:///HOST:PORT} or {@code unix:PATH}. */
  public static Builder builder(String address) {
    return new Builder(address);
  }

  /** Fetches the whole catalogue. */
  public Catalog listBlocks() {
    return listBlocks(ListBlocksRequest.getDefaultInstance());
  }

  /** Fetches every page of the blocks that the request selects. */
  public Catalog listBlocks(ListBlocksRequest selection) {
    List<Block> blocks = new ArrayList<>();
    List<LoadFailure> failures = new ArrayList<>();
    var request = selection.toBuilder();
    do {
      var page = unary(BlockServiceGrpc.getListBlocksMethod(), request.build());
      blocks.addAll(page.getBlocksList());
      failures.addAll(page.getLoadFailuresList());
      request.setPageToken(page.getNextPageToken());
    } while (!request.getPageToken().isEmpty());
    return new Catalog(List.copyOf(blocks), List.copyOf(failures));
  }

  /** Describes a block. If there is none, throws a {@link CallException} with NOT_FOUND. */
  public Block getBlock(String block) {
    var request = GetBlockRequest.newBuilder().setBlock(block).build();
    return unary(BlockServiceGrpc.getGetBlockMethod(), request).getBlock();
  }

  /** Fetches all stored credentials, which come without their secrets. */
  public List<CredentialInfo> listCredentials() {
    return listCredentials(ListCredentialsRequest.getDefaultInstance());
  }

  /** Fetches every page of the credentials that the request selects, by block or by user. */
  public List<CredentialInfo> listCredentials(ListCredentialsRequest selection) {
    List<CredentialInfo> credentials = new ArrayList<>();
    var request = selection.toBuilder();
    do {
      var page = unary(BlockServiceGrpc.getListCredentialsMethod(), request.build());
      credentials.addAll(page.getCredentialsList());
      request.setPageToken(page.getNextPageToken());
    } while (!request.getPageToken().isEmpty());
    return List.copyOf(credentials);
  }

  /** Stores a credential, or replaces the one with its id. It is in effect when this returns. */
  public CredentialInfo putCredential(Credential credential) {
    return unary(BlockServiceGrpc.getPutCredentialMethod(), credential.request).getCredential();
  }

  /** Removes a credential. If there is none, throws a {@link CallException} with NOT_FOUND. */
  public void deleteCredential(String id) {
    var request = DeleteCredentialRequest.newBuilder().setId(id).build();
    unary(BlockServiceGrpc.getDeleteCredentialMethod(), request);
  }

  /** Runs a block to its end and collects the outputs. */
  public Result run(String block, Object input) {
    return run(block, input, RunOptions.DEFAULTS);
  }

  /** Runs a block to its end and collects the outputs. */
  public Result run(String block, Object input, RunOptions options) {
    List<Output> outputs = new ArrayList<>();
    try (RunStream run = stream(block, input, options)) {
      run.forEach(outputs::add);
      return Result.of(run.runId().orElse(""), outputs, run.usage().orElseThrow(), run.attached());
    } catch (ClientException e) {
      e.keep(outputs);
      throw e;
    }
  }

  /** Runs a block and gives each output as it is yielded. Closing the stream cancels the run. */
  public RunStream stream(String block, Object input) {
    return stream(block, input, RunOptions.DEFAULTS);
  }

  /**
   * Runs a block and gives each output as it is yielded. Closing the stream cancels the run, unless
   * it has an idempotency key.
   */
  public RunStream stream(String block, Object input, RunOptions options) {
    var request = options.request.toBuilder().setBlock(block).setInputJson(Json.write(input));
    return new RunStream(RunReader.starting(connection, request.build(), options));
  }

  /** Follows the run that has this idempotency key, from its first output. */
  public RunStream attach(String key) {
    return attach(key, RunOptions.DEFAULTS);
  }

  /**
   * Follows the run that has this idempotency key. If there is none, the first read throws a {@link
   * CallException} with NOT_FOUND. Closing the stream does not stop the run.
   *
   * @param options only {@code skipOutputs}, {@code deadline}, {@code traceparent}, {@code
   *     onStarted} and {@code onHeartbeat} apply
   */
  public RunStream attach(String key, RunOptions options) {
    return new RunStream(RunReader.attaching(connection, key, options));
  }

  /** Describes a keyed run. If there is none, throws a {@link CallException} with NOT_FOUND. */
  public RunStatus getRun(String key) {
    var request = GetRunRequest.newBuilder().setIdempotencyKey(key).build();
    return unary(BlockServiceGrpc.getGetRunMethod(), request).getRun();
  }

  /**
   * Ends a keyed run with {@link ErrorCode#CANCELLED}, unless it has ended already. If there is
   * none, throws a {@link CallException} with NOT_FOUND.
   */
  public RunStatus cancelRun(String key) {
    var request = CancelRunRequest.newBuilder().setIdempotencyKey(key).build();
    return unary(BlockServiceGrpc.getCancelRunMethod(), request).getRun();
  }

  /** Runs a block once for each input. If an item fails, the others go on. */
  public BatchStream batch(String block, Iterable<?> inputs) {
    return batch(block, inputs, 0, RunOptions.DEFAULTS);
  }

  /**
   * Runs a block once for each input. If an item fails, the others go on.
   *
   * @param concurrency the most items in flight; with 0 the host chooses
   */
  public BatchStream batch(String block, Iterable<?> inputs, int concurrency, RunOptions options) {
    var request =
        RunBatchRequest.newBuilder()
            .setRun(options.request.toBuilder().setBlock(block))
            .setConcurrency(concurrency);
    inputs.forEach(input -> request.addInputsJson(Json.write(input)));
    return new BatchStream(new BatchReader(connection, request.build(), options));
  }

  /** Stores a local file on the host. The result can stand in an input as it is. */
  public FileInfo putFile(Path path) throws IOException {
    return putFile(path, FileOptions.DEFAULTS);
  }

  /** Stores a local file on the host. The result can stand in an input as it is. */
  public FileInfo putFile(Path path, FileOptions options) throws IOException {
    try (var file = Files.newByteChannel(path)) {
      return put(Upload.of(path, file, options), options);
    }
  }

  /** Reads a stream to its end and stores the bytes on the host, under the name "file". */
  public FileInfo putFile(InputStream source) throws IOException {
    return putFile(source, FileOptions.DEFAULTS);
  }

  /**
   * Reads a stream to its end, a piece at a time, and stores the bytes on the host. If a read
   * fails, nothing is stored. The upload is not repeated after a refusal, and the stream is not
   * closed.
   */
  public FileInfo putFile(InputStream source, FileOptions options) throws IOException {
    return put(new Upload(source, options), options);
  }

  /** Opens a stored file. If there is none, throws a {@link CallException} with NOT_FOUND. */
  public Download streamFile(String ref) {
    return streamFile(ref, null);
  }

  /** Opens a stored file, with a gRPC deadline for the whole transfer. Null means none. */
  public Download streamFile(String ref, Duration deadline) {
    var request = GetFileRequest.newBuilder().setRef(ref).build();
    var call = call(BlockServiceGrpc.getGetFileMethod(), request, deadline);
    try {
      return new Download(call);
    } catch (RuntimeException e) {
      call.cancel();
      throw e;
    }
  }

  /** Saves a stored file. What the path holds is replaced only once the whole file has arrived. */
  public FileInfo getFile(String ref, Path path) throws IOException {
    return getFile(ref, path, null);
  }

  /** Saves a stored file, with a gRPC deadline for the whole transfer. Null means none. */
  public FileInfo getFile(String ref, Path path, Duration deadline) throws IOException {
    try (Download download = streamFile(ref, deadline)) {
      download.save(path);
      return download.info();
    } catch (IOException e) {
      throw unlessInterrupted(e);
    }
  }

  /** Removes a stored file before it expires. */
  public void deleteFile(String ref) {
    unary(
        BlockServiceGrpc.getDeleteFileMethod(), DeleteFileRequest.newBuilder().setRef(ref).build());
  }

  /** Cancels the calls in flight and disconnects. A second call does nothing. */
  @Override
  public void close() {
    connection.close();
  }

  private <Q, R> Call<R> call(MethodDescriptor<Q, R> method, Q request, Duration deadline) {
    return new Call<>(connection, GrpcAttempt.of(connection, method, request, ""), deadline);
  }

  private <Q, R> R unary(MethodDescriptor<Q, R> method, Q request) {
    return only(call(method, request, lookupDeadline));
  }

  private FileInfo put(Upload upload, FileOptions options) throws IOException {
    var attempts = GrpcAttempt.sending(connection, BlockServiceGrpc.getPutFileMethod(), upload);
    try {
      FileInfo stored = only(new Call<>(connection, attempts, options.deadline)).getFile();
      upload.verify(stored);
      return stored;
    } catch (UncheckedIOException e) {
      throw unlessInterrupted(e.getCause());
    }
  }

  // An interrupt closes the file that the thread is using, and is a cancellation like any other.
  private static IOException unlessInterrupted(IOException failure) {
    if (Thread.currentThread().isInterrupted()) {
      throw new CallException(Status.CANCELLED.withDescription("interrupted"), false);
    }
    return failure;
  }

  private static <R> R only(Call<R> call) {
    try {
      R response = call.next();
      if (response == null || call.next() != null) {
        throw new IncompleteException("the host did not send exactly one response");
      }
      return response;
    } finally {
      call.cancel();
    }
  }

  /** Every setting is optional. Each of the TLS settings turns TLS on. */
  public static final class Builder {
    final String address;
    String token = "";
    int retries = 5;
    String serverName;
    boolean multiplex;
    boolean balance;
    String proxy = Proxies.NONE;
    Duration keepalive = Duration.ofSeconds(60);
    Duration resumeFor = Duration.ofSeconds(60);
    private Duration lookupDeadline = Duration.ofSeconds(60);
    private TlsChannelCredentials.Builder tls;

    private Builder(String address) {
      this.address = Objects.requireNonNull(address);
    }

    /** Sent with each call as a bearer token. Surrounding white space and a BOM are dropped. */
    public Builder token(String token) {
      String bare = token.replaceFirst("^\\x{FEFF}", "").strip();
      if (!bare.matches("[ -~]*")) {
        throw new IllegalArgumentException("the token must be one line of printable ASCII");
      }
      this.token = bare;
      return this;
    }

    /** How often to repeat a call that a busy or draining host refused. Default 5. */
    public Builder retries(int retries) {
      this.retries = retries;
      return this;
    }

    /**
     * The deadline for each page of a listing, and for any call that neither streams a run nor
     * transfers a file. Default 60 seconds.
     */
    public Builder lookupDeadline(Duration deadline) {
      lookupDeadline = Objects.requireNonNull(deadline);
      return this;
    }

    /**
     * Carries single runs on a shared session, which costs much less than a call for each. Errors,
     * retries, deadlines and cancelling stay the same. Default false.
     */
    public Builder multiplex(boolean multiplex) {
      this.multiplex = multiplex;
      return this;
    }

    /** Sends calls to the name's healthy addresses in turn, not only to one. Default false. */
    public Builder balance(boolean balance) {
      this.balance = balance;
      return this;
    }

    /**
     * Chooses the HTTP proxy: {@code "none"}, which is the default, a URL such as {@code
     * http://user:password@proxy:3128}, or {@code "environment"}. The last uses {@code
     * HTTPS_PROXY}, except for loopback and what {@code NO_PROXY} lists. The JVM's proxy properties
     * are ignored.
     */
    public Builder proxy(String proxy) {
      this.proxy = Objects.requireNonNull(proxy);
      return this;
    }

    /**
     * Pings a connection that has a call after this much silence, to notice a frozen host. Default
     * 60 seconds. gRPC pings at most every 10 seconds.
     */
    public Builder keepalive(Duration interval) {
      if (interval.isNegative() || interval.isZero()) {
        throw new IllegalArgumentException("the keepalive interval must be positive");
      }
      keepalive = interval;
      return this;
    }

    /** How long to try to resume a keyed run after a loss. Default 60 seconds; zero means never. */
    public Builder resumeFor(Duration limit) {
      if (limit.isNegative()) {
        throw new IllegalArgumentException("the time to resume must not be negative");
      }
      resumeFor = limit;
      return this;
    }

    /** Uses TLS, and trusts the JVM's certificate authorities. */
    public Builder tls() {
      if (tls == null) {
        tls = TlsChannelCredentials.newBuilder();
      }
      return this;
    }

    /** Trusts the authorities in this PEM file instead of the JVM's. */
    public Builder tlsCa(Path ca) {
      try {
        tls().tls.trustManager(readPem(ca));
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
      return this;
    }

    /** Presents this certificate chain, for mutual TLS. Both files are PEM; the key is PKCS #8. */
    public Builder tlsCertificate(Path cert, Path key) {
      try {
        tls().tls.keyManager(readPem(cert), readPem(key));
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
      return this;
    }

    /** The name to expect in the host's certificate, if it is not the one in the address. */
    public Builder tlsServerName(String name) {
      serverName = Objects.requireNonNull(name);
      return tls();
    }

    public Client build() {
      ChannelCredentials credentials =
          tls == null ? InsecureChannelCredentials.create() : tls.build();
      return new Client(new Connection(this, credentials), lookupDeadline);
    }

    // Java's certificate reader fails on the byte order mark that Windows editors write.
    private static InputStream readPem(Path file) throws IOException {
      String text = new String(Files.readAllBytes(file), UTF_8);
      int start = text.indexOf("-----BEGIN ");
      if (start < 0) {
        throw new IllegalArgumentException(file + " is not a PEM file");
      }
      return new ByteArrayInputStream(text.substring(start).getBytes(UTF_8));
    }
  }
}
