package dev.firmlog.conformance;

import static dev.firmlog.conformance.Json.number;
import static dev.firmlog.conformance.Json.read;
import static dev.firmlog.conformance.Json.text;
import static dev.firmlog.conformance.Json.write;
import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonArray;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import com.google.protobuf.Message;
import dev.firmlog.AppendOptions;
import dev.firmlog.AppendResult;
import dev.firmlog.ClientOptions;
import dev.firmlog.FirmlogClient;
import dev.firmlog.FirmlogException;
import dev.firmlog.LogReader;
import dev.firmlog.LogWriter;
import dev.firmlog.TlsOptions;
import dev.firmlog.WriterOptions;
import dev.firmlog.v1.AppendRequest;
import dev.firmlog.v1.AppendResponse;
import dev.firmlog.v1.Commit;
import dev.firmlog.v1.CreateLogRequest;
import dev.firmlog.v1.CreateQueueRequest;
import dev.firmlog.v1.DeleteCursorRequest;
import dev.firmlog.v1.DeleteLogRequest;
import dev.firmlog.v1.DeleteProducerRequest;
import dev.firmlog.v1.DeleteQueueRequest;
import dev.firmlog.v1.DescribeLogRequest;
import dev.firmlog.v1.DescribeQueueRequest;
import dev.firmlog.v1.Error;
import dev.firmlog.v1.FenceRequest;
import dev.firmlog.v1.GetCursorRequest;
import dev.firmlog.v1.GetLatestRequest;
import dev.firmlog.v1.GetProducerRequest;
import dev.firmlog.v1.ListCursorsRequest;
import dev.firmlog.v1.ListPendingRequest;
import dev.firmlog.v1.ListQueuesRequest;
import dev.firmlog.v1.Record;
import dev.firmlog.v1.RedriveRequest;
import dev.firmlog.v1.SetCursorRequest;
import dev.firmlog.v1.TrimRequest;
import dev.firmlog.v1.UpdateLogRequest;
import dev.firmlog.v1.UpdateQueueRequest;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.TimeUnit;

/** The Java driver of the conformance suite; see tests/conformance/README.md. */
public final class Driver {
  private FirmlogClient client;
  private final Map<String, LogWriter> writers = new HashMap<>();
  private final Map<String, CompletableFuture<AppendResult>> futures = new HashMap<>();
  private final Map<String, LogReader> readers = new HashMap<>();
  private final Map<String, Consumer> consumers = new HashMap<>();
  private final Map<String, ScriptedWorker> workers = new HashMap<>();
  private final Map<String, Load> loads = new HashMap<>();

  private Driver() {}

  public static void main(String[] args) throws IOException {
    Driver driver = new Driver();
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    PrintStream out = new PrintStream(System.out, true, UTF_8);
    for (String line; (line = in.readLine()) != null; ) {
      out.println(driver.answer(JsonParser.parseString(line).getAsJsonObject()));
    }
  }

  private JsonObject answer(JsonObject request) {
    JsonObject answer = new JsonObject();
    try {
      answer.add("ok", handle(request));
    } catch (FirmlogException | CompletionException e) {
      if (!((e instanceof CompletionException ? e.getCause() : e) instanceof FirmlogException f)) {
        throw e;
      }
      answer.add(
          "error",
          write(
              Error.newBuilder()
                  .setReason(f.reason())
                  .setOutcome(f.outcome())
                  .setMessage(f.detail())
                  .setActual(f.actual())
                  .setActualEnd(f.actualEnd())
                  .setLeader(f.leader())));
    }
    return answer;
  }

  private JsonObject handle(JsonObject r) {
    String op = text(r, "op");
    if (op.equals("connect")) {
      return done(() -> connect(r));
    }
    FirmlogClient c = r.has("timeout_ms") ? client.withTimeout(timeoutOf(r)) : client;
    return switch (op) {
      case "close" -> ignoringFailures(c::close);
      case "flush" -> ignoringFailures(c::flush);
      case "get_info" -> write(c.getInfo());
      case "create_log" -> one("log", c.createLog(read(r, CreateLogRequest.newBuilder()).build()));
      case "update_log" -> one("log", c.updateLog(read(r, UpdateLogRequest.newBuilder()).build()));
      case "delete_log" -> done(() -> c.deleteLog(read(r, DeleteLogRequest.newBuilder()).build()));
      case "describe_log" ->
          one("log", c.describeLog(read(r, DescribeLogRequest.newBuilder()).build()));
      case "list_logs" -> many("logs", c.listLogs(text(r, "prefix")));
      case "fence" -> write(c.fence(read(r, FenceRequest.newBuilder()).build()));
      case "trim" -> write(c.trim(read(r, TrimRequest.newBuilder()).build()));
      case "get_producer" -> write(c.getProducer(read(r, GetProducerRequest.newBuilder()).build()));
      case "delete_producer" ->
          done(() -> c.deleteProducer(read(r, DeleteProducerRequest.newBuilder()).build()));
      case "get_latest" -> write(c.getLatest(read(r, GetLatestRequest.newBuilder()).build()));
      case "set_cursor" ->
          one("cursor", c.setCursor(read(r, SetCursorRequest.newBuilder()).build()));
      case "get_cursor" ->
          one("cursor", c.getCursor(read(r, GetCursorRequest.newBuilder()).build()));
      case "delete_cursor" ->
          done(() -> c.deleteCursor(read(r, DeleteCursorRequest.newBuilder()).build()));
      case "list_cursors" ->
          many("cursors", c.listCursors(read(r, ListCursorsRequest.newBuilder()).build()));
      case "open_writer" -> done(() -> writers.put(text(r, "writer"), openWriter(c, r)));
      case "append" -> append(c, r);
      case "wait" -> stored(futures.get(text(r, "future")).join());
      case "commit" ->
          many(
              "parts",
              c.commit(read(r, Commit.newBuilder()).build()).stream()
                  .map(Driver::responseOf)
                  .toList());
      case "start_consumer" -> done(() -> consumers.put(text(r, "consumer"), new Consumer(c, r)));
      case "end_consumer" -> consumers.get(text(r, "consumer")).end(Json.flag(r, "cancel"));
      case "create_queue" ->
          one("queue", c.createQueue(read(r, CreateQueueRequest.newBuilder()).build()));
      case "update_queue" ->
          one("queue", c.updateQueue(read(r, UpdateQueueRequest.newBuilder()).build()));
      case "delete_queue" ->
          done(() -> c.deleteQueue(read(r, DeleteQueueRequest.newBuilder()).build()));
      case "describe_queue" ->
          one("queue", c.describeQueue(read(r, DescribeQueueRequest.newBuilder()).build()));
      case "list_queues" ->
          many("queues", c.listQueues(read(r, ListQueuesRequest.newBuilder()).build()));
      case "list_pending" -> listPending(c, read(r, ListPendingRequest.newBuilder()).build());
      case "redrive" -> write(c.redrive(read(r, RedriveRequest.newBuilder()).build()));
      case "start_worker" -> done(() -> workers.put(text(r, "worker"), new ScriptedWorker(c, r)));
      case "watch_worker" -> workers.get(text(r, "worker")).watch();
      case "open_gate" -> done(workers.get(text(r, "worker"))::openGate);
      case "stop_worker" -> done(workers.get(text(r, "worker"))::stop);
      case "end_worker" -> done(workers.get(text(r, "worker"))::awaitEnd);
      case "open_reader" -> done(() -> readers.put(text(r, "reader"), Reads.open(c, r)));
      case "read_batches" -> Reads.batches(c, r);
      case "next" -> next(r);
      case "start_load" -> done(() -> loads.put(text(r, "load"), new Load(c, r)));
      case "stop_load" -> loads.get(text(r, "load")).stop();
      case "bench" -> new Bench(c, r).run();
      default -> throw new IllegalArgumentException("unknown op: " + op);
    };
  }

  private void connect(JsonObject request) {
    if (client != null) {
      ignoringFailures(() -> client.close(Duration.ZERO));
    }
    List.of(writers, futures, readers, consumers, workers, loads).forEach(Map::clear);
    ClientOptions options = ClientOptions.DEFAULT.withToken(text(request, "token"));
    if (request.has("tls")) {
      JsonObject tls = request.getAsJsonObject("tls");
      TlsOptions given =
          TlsOptions.DEFAULT
              .withCaFile(Path.of(text(tls, "ca_file")))
              .withServerName(text(tls, "server_name"));
      if (tls.has("cert_file")) {
        given =
            given.withCertificate(Path.of(text(tls, "cert_file")), Path.of(text(tls, "key_file")));
      }
      options = options.withTls(given);
    }
    if (request.has("timeout_ms")) {
      options = options.withTimeout(timeoutOf(request));
    }
    if (request.has("max_buffered_bytes")) {
      options = options.withMaxBufferedBytes(number(request, "max_buffered_bytes"));
    }
    client = FirmlogClient.connect(text(request, "address"), options);
  }

  private static LogWriter openWriter(FirmlogClient timed, JsonObject request) {
    return timed.openWriter(
        text(request, "log"),
        WriterOptions.DEFAULT
            .withLogId(number(request, "log_id"))
            .withProducer(text(request, "producer"))
            .withSequence(number(request, "sequence"))
            .withFenceToken(number(request, "fence_token")));
  }

  private JsonObject append(FirmlogClient timed, JsonObject request) {
    AppendRequest batch = read(request, AppendRequest.newBuilder()).build();
    List<Record> records = batch.getRecordsList();
    AppendOptions options =
        AppendOptions.NONE
            .withLogId(batch.getLogId())
            .withFenceToken(batch.getFenceToken())
            .withExpectedNextLsn(batch.getExpectedNextLsn());
    if (batch.hasExpectedKeyLsn()) {
      options = options.withExpectedKeyLsn(batch.getExpectedKeyLsn());
    }
    LogWriter writer = writers.get(text(request, "writer"));
    if (writer != null && request.has("timeout_ms")) {
      writer = writer.withTimeout(timeoutOf(request));
    }
    if (!request.has("future")) {
      return stored(
          writer != null
              ? writer.append(records, options)
              : timed.append(batch.getLog(), records, options));
    }
    futures.put(
        text(request, "future"),
        writer != null
            ? writer.appendAsync(records, options)
            : timed.appendAsync(batch.getLog(), records, options));
    return new JsonObject();
  }

  private static JsonObject listPending(FirmlogClient timed, ListPendingRequest request) {
    if (request.getLogId() != 0) {
      timed.listPending(request); // The form that gets all pages takes no id.
    }
    return many("records", timed.listPending(request.getLog(), request.getQueue()));
  }

  private JsonObject next(JsonObject request) {
    LogReader reader = readers.get(text(request, "reader"));
    if (request.has("cancel_after_ms")) {
      CompletableFuture.delayedExecutor(number(request, "cancel_after_ms"), TimeUnit.MILLISECONDS)
          .execute(reader::close);
    }
    long count = number(request, "count");
    JsonArray records = new JsonArray();
    for (Iterator<Record> rest = reader.iterator();
        (count == 0 || records.size() < count) && rest.hasNext(); ) {
      records.add(write(rest.next()));
    }
    JsonObject answer = new JsonObject();
    answer.add("records", records);
    answer.addProperty("end", count == 0 || records.size() < count);
    return answer;
  }

  private static Duration timeoutOf(JsonObject request) {
    return Duration.ofMillis(number(request, "timeout_ms"));
  }

  private static JsonObject stored(AppendResult result) {
    return write(responseOf(result));
  }

  private static AppendResponse responseOf(AppendResult result) {
    return AppendResponse.newBuilder()
        .setFirstLsn(result.firstLsn())
        .setLastLsn(result.lastLsn())
        .setTimeUnixNanos(result.timeUnixNanos())
        .setDuplicate(result.duplicate())
        .setLogId(result.logId())
        .build();
  }

  private static JsonObject one(String name, Message message) {
    JsonObject answer = new JsonObject();
    answer.add(name, write(message));
    return answer;
  }

  private static JsonObject many(String name, List<? extends Message> messages) {
    JsonArray array = new JsonArray();
    messages.forEach(message -> array.add(write(message)));
    JsonObject answer = new JsonObject();
    answer.add(name, array);
    return answer;
  }

  private static JsonObject done(Runnable action) {
    action.run();
    return new JsonObject();
  }

  /** The protocol reports the failures of appends only to {@code wait}. */
  private static JsonObject ignoringFailures(Runnable action) {
    try {
      return done(action);
    } catch (FirmlogException e) {
      return new JsonObject();
    }
  }
}
