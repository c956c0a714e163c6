package blockhost.conformance;

import static java.nio.charset.StandardCharsets.UTF_8;

import blockhost.client.BatchResult;
import blockhost.client.BatchStream;
import blockhost.client.CallException;
import blockhost.client.Catalog;
import blockhost.client.Client;
import blockhost.client.ClientException;
import blockhost.client.Credential;
import blockhost.client.Download;
import blockhost.client.FileOptions;
import blockhost.client.Host;
import blockhost.client.Output;
import blockhost.client.RawJson;
import blockhost.client.Result;
import blockhost.client.RunException;
import blockhost.client.RunOptions;
import blockhost.client.RunStream;
import blockhost.client.StartException;
import blockhost.v1.Block;
import blockhost.v1.CredentialInfo;
import blockhost.v1.FileInfo;
import blockhost.v1.ListBlocksRequest;
import blockhost.v1.ListCredentialsRequest;
import blockhost.v1.RunContext;
import blockhost.v1.RunStatus;
import blockhost.v1.Usage;
import com.fasterxml.jackson.core.StreamReadConstraints;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.io.SequenceInputStream;
import java.io.StringWriter;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.Security;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;
import javax.naming.NamingException;

/** The conformance driver: see clients/conformance/README.md. */
public final class Driver {
  private final ObjectMapper mapper = new ObjectMapper();
  private final Path hostsFile =
      Path.of(System.getProperty("java.io.tmpdir"), "blockhost-hosts-" + UUID.randomUUID());
  // The client's own objects that hold the current request.
  private final List<Object> held = Collections.synchronizedList(new ArrayList<>());
  private final TextRecords textRecords = TextRecords.install();
  // gRPC looks this name up before it reads a service config.
  private final String machineName;
  private Client client;
  private Host host;

  private Driver() throws IOException, NamingException {
    try (var name = new ProcessBuilder("uname", "-n").start().inputReader()) {
      machineName = name.readLine();
    }
    var anySize = StreamReadConstraints.builder().maxStringLength(Integer.MAX_VALUE).build();
    mapper.getFactory().setStreamReadConstraints(anySize);
    // The JVM then looks names up only in this file, and reads it anew each time.
    System.setProperty("jdk.net.hosts.file", hostsFile.toString());
    Security.setProperty("networkaddress.cache.ttl", "0");
    Security.setProperty("networkaddress.cache.negative.ttl", "0");
  }

  public static void main(String[] args) throws IOException, NamingException {
    new Driver().serve(new BufferedReader(new InputStreamReader(System.in, UTF_8)));
  }

  private void serve(BufferedReader requests) throws IOException {
    for (String line = requests.readLine(); line != null; line = requests.readLine()) {
      if (client != null) {
        client.close();
      }
      ObjectNode end = event("end");
      JsonNode request = mapper.readTree(line);
      held.clear();
      try {
        writeHosts(request.path("dns").path("names"));
        textRecords.askOnly(request.path("dns").path("server").textValue());
        answer(request, end);
      } catch (ClientException e) {
        describe(hold(e), end.putObject("error"));
      } catch (IOException e) {
        end.putObject("error").put("kind", "local").put("message", e.toString());
      } finally {
        Files.deleteIfExists(hostsFile);
      }
      if (request.path("show").asBoolean()) {
        end.put("shown", show());
      }
      emit(end);
    }
  }

  private void writeHosts(JsonNode names) throws IOException {
    List<String> lines = new ArrayList<>(List.of("127.0.0.1 localhost " + machineName));
    names.forEachEntry((name, ips) -> ips.forEach(ip -> lines.add(ip.asText() + " " + name)));
    Files.write(hostsFile, lines);
  }

  private <T> T hold(T object) {
    held.add(object);
    return object;
  }

  private String show() {
    var text = new StringWriter();
    for (Object object : held) {
      text.append(object.toString()).append('\n');
      if (object instanceof Throwable failure) {
        failure.printStackTrace(new PrintWriter(text));
      }
    }
    return text.toString();
  }

  private void answer(JsonNode request, ObjectNode end) throws IOException {
    if (request.has("connect")) {
      client = hold(connect(request.get("connect")));
    }
    String block = request.path("block").asText();
    String key = request.path("key").asText();
    switch (request.get("op").asText()) {
      case "stream" -> {
        Object input = input(request, request.path("input_json"));
        follow(client.stream(block, input, options(request)), request, end);
      }
      case "attach" -> follow(client.attach(key, options(request)), request, end);
      case "batch" -> batch(block, request);
      case "run" -> {
        Result result = hold(run(request));
        putSummary(end, result.runId(), result.usage());
        putPins(end, result);
      }
      case "repeat" -> repeat(request, end);
      case "get_run" -> putStatus(end, client.getRun(key));
      case "cancel_run" -> putStatus(end, client.cancelRun(key));
      case "put_credential" -> putCredential(request, end);
      case "delete_credential" -> client.deleteCredential(request.get("id").asText());
      case "list_blocks" -> listBlocks(request, end);
      case "get_block" -> {
        Block found = client.getBlock(block);
        end.put("id", found.getId()).put("name", found.getName());
        end.put("schema_digest", found.getSchemaDigest());
        end.put("environment", found.getEnvironment());
        end.put("rate", found.getLimits().getRate());
        end.put("webhook_provider", found.getWebhook().getProvider());
      }
      case "put_file" -> putInfo(end, putFile(request));
      case "get_file" -> putInfo(end, getFile(request));
      case "delete_file" -> client.deleteFile(request.get("ref").asText());
      case "list_credentials" -> {
        var selection = ListCredentialsRequest.newBuilder().setBlock(block);
        selection.setPageSize(request.path("page_size").asInt());
        selection.setUserId(request.path("user_id").asText());
        ArrayNode ids = end.putArray("credentials");
        client.listCredentials(selection.build()).forEach(entry -> ids.add(entry.getId()));
      }
      case "start_host" -> {
        host =
            Host.builder(words(request.path("args")))
                .command(words(request.get("command")))
                .start();
        end.put("address", host.address()).put("pid", host.pid());
      }
      case "stop_host" -> host.close();
      default -> throw new IllegalArgumentException("unknown op " + request.get("op"));
    }
  }

  private Result run(JsonNode request) {
    Object input = input(request, request.path("input_json"));
    return client.run(request.path("block").asText(), input, options(request));
  }

  private void repeat(JsonNode request, ObjectNode end) {
    Set<String> ids = new TreeSet<>();
    int enough = request.path("until_distinct").asInt(Integer.MAX_VALUE);
    for (int i = 0; i < request.get("times").asInt() && ids.size() < enough; i++) {
      ids.add(run(request).runId());
    }
    ids.forEach(end.putArray("run_ids")::add);
  }

  private void runBeside(JsonNode request) {
    while (request.has("beside_after")
        && !Files.exists(Path.of(request.get("beside_after").asText()))) {
      LockSupport.parkNanos(Duration.ofMillis(10).toNanos());
    }
    List<CompletableFuture<Void>> runs = new ArrayList<>();
    for (JsonNode other : request.get("beside")) {
      ObjectNode item = event("item").put("index", runs.size());
      runs.add(
          CompletableFuture.runAsync(
              () -> runAsItem(other, item), task -> new Thread(task).start()));
    }
    runs.forEach(CompletableFuture::join);
  }

  private void runAsItem(JsonNode request, ObjectNode item) {
    try {
      putPins(item, run(request));
    } catch (ClientException e) {
      describe(e, item.putObject("error"));
    }
    emit(item);
  }

  private void putCredential(JsonNode request, ObjectNode end) {
    Credential.Builder credential =
        Credential.builder(
                request.path("id").asText(),
                request.path("provider").asText(),
                request.path("type").asText())
            .title(request.path("title").asText())
            .owner(request.path("owner").asText())
            .allowedBlocks(List.of(words(request.path("allowed_blocks"))));
    request.path("fields").forEachEntry(credential::field);
    CredentialInfo stored = hold(client.putCredential(hold(hold(credential).build())));
    end.put("id", stored.getId()).put("provider", stored.getProvider());
    end.put("type", stored.getType()).put("title", stored.getTitle());
    end.put("owner", stored.getOwner());
  }

  private static void putStatus(ObjectNode end, RunStatus run) {
    end.put("run_id", run.getRunId()).put("block_id", run.getBlockId());
    end.put("state", run.getState().name().replace("RUN_STATE_", ""));
    end.put("output_count", run.getOutputCount());
    if (run.hasError()) {
      end.put("code", run.getError().getCode().name().replace("ERROR_CODE_", ""));
    }
  }

  private void follow(RunStream stream, JsonNode request, ObjectNode end) {
    try (RunStream run = hold(stream)) {
      int count = 0;
      for (Output output : run) {
        ObjectNode event = event("output").put("name", output.name()).put("json", output.json());
        emit(event.put("value", write(output.value())).put("redacted", output.redacted()));
        if (++count == request.path("leave_after").asInt()) {
          return;
        }
        if (count == request.path("abort_after").asInt()) {
          CompletableFuture.runAsync(run::close).join();
        }
        if (count == 1 && request.has("beside")) {
          runBeside(request);
        }
      }
      end.put("attached", run.attached());
      putSummary(end, run.runId().orElse(""), run.usage().orElseThrow());
    }
  }

  private void batch(String block, JsonNode request) {
    List<Object> inputs =
        request.path("inputs_json").valueStream().map(text -> input(request, text)).toList();
    int concurrency = request.path("concurrency").asInt();
    try (BatchStream batch = client.batch(block, inputs, concurrency, options(request))) {
      int count = 0;
      for (BatchResult item : batch) {
        ObjectNode event = event("item").put("index", item.index());
        putPins(event, item.result());
        item.error().ifPresent(error -> describe(error, event.putObject("error")));
        emit(event);
        if (++count == request.path("leave_after").asInt()) {
          return;
        }
      }
    }
  }

  private FileInfo putFile(JsonNode request) throws IOException {
    Path path = Path.of(request.get("path").asText());
    FileOptions options =
        FileOptions.builder()
            .name(request.path("name").asText())
            .mediaType(request.path("media_type").asText())
            .build();
    if (!request.path("as_stream").asBoolean()) {
      return client.putFile(path, options);
    }
    InputStream end =
        new InputStream() {
          @Override
          public int read() throws IOException {
            if (request.path("then_fail").asBoolean()) {
              throw new IOException("the source broke");
            }
            return -1;
          }
        };
    try (InputStream source = new SequenceInputStream(Files.newInputStream(path), end)) {
      return client.putFile(source, options);
    }
  }

  private FileInfo getFile(JsonNode request) throws IOException {
    String ref = request.get("ref").asText();
    Path path = Path.of(request.get("path").asText());
    if (!request.path("as_stream").asBoolean()) {
      return client.getFile(ref, path);
    }
    try (Download download = client.streamFile(ref)) {
      Files.copy(download, path);
      return download.info();
    }
  }

  private static void putInfo(ObjectNode end, FileInfo file) {
    end.put("ref", file.getRef()).put("name", file.getName());
    end.put("media_type", file.getMediaType());
    end.put("size", file.getSize()).put("sha256", file.getSha256());
  }

  private void listBlocks(JsonNode request, ObjectNode end) {
    Catalog catalog =
        client.listBlocks(
            ListBlocksRequest.newBuilder()
                .setPageSize(request.path("page_size").asInt())
                .setCategory(request.path("category").asText())
                .setQuery(request.path("query").asText())
                .build());
    ArrayNode names = end.putArray("blocks");
    catalog.blocks().forEach(block -> names.add(block.getName()));
    ArrayNode paths = end.putArray("load_failures");
    catalog.loadFailures().forEach(failure -> paths.add(failure.getPath()));
  }

  private static Client connect(JsonNode connect) {
    Client.Builder builder = Client.builder(connect.get("address").asText());
    builder.token(connect.path("token").asText());
    if (connect.has("retries")) {
      builder.retries(connect.get("retries").asInt());
    }
    builder.multiplex(connect.path("multiplex").asBoolean());
    builder.balance(connect.path("balance").asBoolean());
    if (connect.has("proxy")) {
      builder.proxy(connect.get("proxy").asText());
    }
    if (connect.has("keepalive_ms")) {
      builder.keepalive(Duration.ofMillis(connect.get("keepalive_ms").asLong()));
    }
    if (connect.has("resume_for_ms")) {
      builder.resumeFor(Duration.ofMillis(connect.get("resume_for_ms").asLong()));
    }
    JsonNode tls = connect.path("tls");
    if (tls.isObject()) {
      builder.tls();
    }
    if (tls.has("ca")) {
      builder.tlsCa(Path.of(tls.get("ca").asText()));
    }
    if (tls.has("cert")) {
      builder.tlsCertificate(Path.of(tls.get("cert").asText()), Path.of(tls.get("key").asText()));
    }
    return builder.build();
  }

  private static Object input(JsonNode request, JsonNode text) {
    String json = text.asText("{}");
    return request.path("native").asBoolean()
        ? new Output("", json, false).value()
        : new RawJson(json);
  }

  private RunOptions options(JsonNode request) {
    JsonNode given = request.path("options");
    RunOptions.Builder options =
        RunOptions.builder()
            .approved(given.path("approved").asBoolean())
            .validateOnly(given.path("validate_only").asBoolean())
            .schemaDigest(given.path("schema_digest").asText())
            .idempotencyKey(given.path("idempotency_key").asText())
            .skipOutputs(given.path("skip_outputs").asLong())
            .traceparent(given.path("traceparent").asText())
            .context(context(given.path("context")));
    given.path("credentials").forEachEntry((field, id) -> options.credential(field, id.asText()));
    for (var inline : given.path("inline_credentials").properties()) {
      Map<String, Object> credential = new LinkedHashMap<>();
      inline.getValue().forEachEntry(credential::put);
      options.inlineCredential(inline.getKey(), credential);
    }
    if (given.has("timeout_ms")) {
      options.timeout(Duration.ofMillis(given.get("timeout_ms").asLong()));
    }
    if (given.has("deadline_ms")) {
      options.deadline(Duration.ofMillis(given.get("deadline_ms").asLong()));
    }
    if (given.has("log_level")) {
      options.onLog(
          System.Logger.Level.valueOf(given.get("log_level").asText()),
          log -> {
            ObjectNode event = event("log").put("level", log.level().name());
            emit(event.put("message", log.message()).put("index", log.run().index()));
          });
    }
    if (given.has("heartbeat_ms")) {
      Duration interval = Duration.ofMillis(given.get("heartbeat_ms").asLong());
      options.onHeartbeat(interval, run -> emit(event("heartbeat")));
    }
    return hold(hold(options).build());
  }

  private static RunContext context(JsonNode given) {
    RunContext.Builder context = RunContext.newBuilder();
    given.forEachEntry(
        (name, value) ->
            context.setField(
                RunContext.getDescriptor().findFieldByName(name),
                value.isInt() ? value.numberValue() : value.asText()));
    return context.build();
  }

  private static void describe(ClientException failure, ObjectNode error) {
    error.put("message", failure.getMessage());
    if (failure instanceof RunException run) {
      error.put("kind", "run").put("code", run.code().name());
      error.put("exception_type", run.exceptionType());
      error.put("retryable", run.retryable()).put("block_started", run.blockStarted());
      error.put("retry_after_ms", run.retryAfter().map(wait -> wait.toMillis()).orElse(0L));
      ArrayNode violations = error.putArray("violations");
      for (var violation : run.violations()) {
        violations
            .addObject()
            .put("path", violation.getPath())
            .put("message", violation.getMessage());
      }
    } else if (failure instanceof CallException call) {
      error
          .put("kind", "status")
          .put("status", call.status().name())
          .put("refused", call.refused())
          .put("not_sent", call.notSent());
    } else {
      error.put("kind", failure instanceof StartException ? "start" : "incomplete");
    }
  }

  private static void putSummary(ObjectNode end, String runId, Usage usage) {
    ObjectNode numbers = end.put("run_id", runId).putObject("usage");
    numbers.put("output_count", usage.getOutputCount()).put("credits", usage.getCredits());
  }

  private void putPins(ObjectNode event, Result result) {
    event.put("attached", result.attached());
    ObjectNode pins = event.putObject("pins");
    for (var pin : result.pins().entrySet()) {
      pin.getValue().stream().map(this::write).forEach(pins.putArray(pin.getKey())::add);
    }
  }

  private static String[] words(JsonNode list) {
    return list.valueStream().map(JsonNode::asText).toArray(String[]::new);
  }

  private ObjectNode event(String name) {
    return mapper.createObjectNode().put("event", name);
  }

  private String write(Object value) {
    try {
      return mapper.writeValueAsString(value);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private void emit(ObjectNode event) {
    System.out.writeBytes((write(event) + "\n").getBytes(UTF_8));
    System.out.flush();
  }
}
