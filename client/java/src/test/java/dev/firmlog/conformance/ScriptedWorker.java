package dev.firmlog.conformance;

import com.google.common.util.concurrent.Uninterruptibles;
import com.google.gson.JsonArray;
import com.google.gson.JsonObject;
import com.google.protobuf.ByteString;
import dev.firmlog.FirmlogClient;
import dev.firmlog.Job;
import dev.firmlog.NotDone;
import dev.firmlog.Output;
import dev.firmlog.WorkOptions;
import dev.firmlog.v1.Record;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;

/** A thread that works a queue, and does what each record's body says. */
final class ScriptedWorker {
  private final List<String> outputs = new ArrayList<>();
  private final CountDownLatch gate = new CountDownLatch(1);
  private final AtomicInteger running = new AtomicInteger();
  private final AtomicInteger lost = new AtomicInteger();
  private final CompletableFuture<Void> ended;
  private Thread thread;

  // `this` guards these.
  private final JsonArray calls = new JsonArray();
  private final Map<Long, Integer> callsByLsn = new HashMap<>();

  ScriptedWorker(FirmlogClient client, JsonObject request) {
    if (request.has("outputs")) {
      request.getAsJsonArray("outputs").forEach(name -> outputs.add(name.getAsString()));
    }
    String log = Json.text(request, "log");
    String queue = Json.text(request, "queue");
    ended =
        CompletableFuture.runAsync(
            () -> client.work(log, queue, this::handle, optionsOf(request)),
            body -> {
              thread = new Thread(body);
              thread.setDaemon(true);
              thread.start();
            });
  }

  synchronized JsonObject watch() {
    JsonObject answer = new JsonObject();
    answer.add("calls", calls.deepCopy());
    answer.addProperty("running", running.get());
    answer.addProperty("lost", lost.get());
    return answer;
  }

  void openGate() {
    gate.countDown();
  }

  void stop() {
    thread.interrupt();
  }

  void awaitEnd() {
    ended.join();
  }

  private static WorkOptions optionsOf(JsonObject request) {
    WorkOptions options =
        WorkOptions.DEFAULT
            .withPrefetch((int) Json.number(request, "prefetch"))
            .withUntilEmpty(Json.flag(request, "until_empty"))
            .withName(Json.text(request, "name"));
    return request.has("concurrency")
        ? options.withConcurrency((int) Json.number(request, "concurrency"))
        : options;
  }

  private List<Output> handle(Job job) throws IOException {
    String word = begin(job);
    try {
      Record output =
          switch (word) {
            case "fail" -> throw new IOException("boom");
            case "delay" -> throw NotDone.retryAfter(Duration.ofSeconds(60), "later");
            case "soon" -> throw NotDone.retryAfter(Duration.ZERO, "again");
            case "release" -> throw NotDone.release();
            case "reject" -> throw NotDone.reject("bad");
            case "huge" ->
                Record.newBuilder().setBody(ByteString.copyFrom(new byte[5 << 20])).build();
            case "hang" -> {
              Uninterruptibles.awaitUninterruptibly(gate);
              yield job.record();
            }
            case "wait" -> awaitGate(job);
            default -> job.record();
          };
      return outputs.stream().map(log -> new Output(log, output)).toList();
    } finally {
      running.decrementAndGet();
    }
  }

  /** Notes the call, and returns its word. */
  private synchronized String begin(Job job) {
    running.incrementAndGet();
    JsonObject call = new JsonObject();
    call.addProperty("lsn", job.record().getLsn());
    call.addProperty("attempt", job.attempt());
    calls.add(call);
    int earlier = callsByLsn.merge(job.record().getLsn(), 1, Integer::sum) - 1;
    String[] words = job.record().getBody().toStringUtf8().split(" ");
    return earlier < words.length ? words[earlier] : "";
  }

  private Record awaitGate(Job job) {
    try {
      gate.await();
    } catch (InterruptedException e) {
      lost.addAndGet(job.isLeaseLost() ? 1 : 0);
    }
    return job.record();
  }
}
