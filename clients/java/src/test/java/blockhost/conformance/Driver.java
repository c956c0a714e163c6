package blockhost.conformance;

import static java.nio.charset.StandardCharsets.UTF_8;

import blockhost.client.BatchResult;
import blockhost.client.BatchStream;
import blockhost.client.CallException;
import blockhost.client.Catalog;
import blockhost.client.Client;
import blockhost.client.ClientException;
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
import blockhost.v1.FileInfo;
import blockhost.v1.ListBlocksRequest;
import blockhost.v1.ListCredentialsRequest;
import blockhost.v1.RunContext;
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
import java.io.SequenceInputStream;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/** The conformance driver: see clients/conformance/README.md. */
public final class Driver {
  private final ObjectMapper mapper = new ObjectMapper();
  private Client client;
  private Host host;

  private Driver() {
    var anySize = StreamReadConstraints.builder().maxStringLength(Integer.MAX_VALUE).build();
    mapper.getFactory().setStreamReadConstraints(anySize);
  }

  public static void main(String[] args) throws IOException {
    new Driver().serve(new BufferedReader(new InputStreamReader(System.in, UTF_8)));
  }

  private void serve(BufferedReader requests) throws IOException {
    for (String line = requests.readLine(); line != null; line = requests.readLine()) {
      if (client != null) {
        client.close();
      }
      ObjectNode end = event("end");
      try {
        answer(mapper.readTree(line), end);
      } catch (ClientException e) {
        describe(e, end.putObject("error"));
      } catch (IOException e) {
        end.putObject("error").put("kind", "local").put("message", e.toString());
      }
      emit(end);
    }
  }

  private void answer(JsonNode request, ObjectNode end) throws IOException {
    if (request.has("connect")) {
      client = connect(request.get("connect"));
    }
    String block = request.path("block").asText();
    switch (request.get("op").asText()) {
      case "stream" -> stream(block, request, end);
      case "batch" -> batch(block, request);
      case "run" -> {
        Result result =
            client.run(block, input(request, request.path("input_json")), options(request));
        putSummary(end, result.runId(), result.usage());
        putPins(end, result);
      }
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

  private void stream(String block, JsonNode request, ObjectNode end) {
    Object input = input(request, request.path("input_json"));
    try (RunStream run = client.stream(block, input, options(request))) {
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
      }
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
            .context(context(given.path("context")));
    given.path("credentials").forEachEntry((field, id) -> options.credential(field, id.asText()));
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
    return options.build();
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
          .put("refused", call.refused());
    } else {
      error.put("kind", failure instanceof StartException ? "start" : "incomplete");
    }
  }

  private static void putSummary(ObjectNode end, String runId, Usage usage) {
    ObjectNode numbers = end.put("run_id", runId).putObject("usage");
    numbers.put("output_count", usage.getOutputCount()).put("credits", usage.getCredits());
  }

  private void putPins(ObjectNode event, Result result) {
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
