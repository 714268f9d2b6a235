package dev.firmlog.conformance;

import com.google.gson.JsonObject;
import com.google.protobuf.ByteString;
import dev.firmlog.AppendResult;
import dev.firmlog.FirmlogClient;
import dev.firmlog.v1.AppendRequest;
import dev.firmlog.v1.Commit;
import dev.firmlog.v1.Record;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.stream.LongStream;

/** Times the appends of one thread. */
final class Bench {
  /** The percentiles cover the latest calls, up to so many. */
  private static final int MAX_SAMPLES = 1 << 22;

  private final FirmlogClient client;
  private final String log;
  private final byte[] body;
  private final ByteString bodyString;
  private final int batch;
  private final int window;
  private final long duration;

  /** The logs of each commit; none if the calls are appends. */
  private final List<String> partLogs;

  Bench(FirmlogClient client, JsonObject request) {
    this.client = client;
    log = Json.text(request, "log");
    body = new byte[(int) Json.number(request, "size")];
    Arrays.fill(body, (byte) 'x');
    bodyString = ByteString.copyFrom(body);
    batch = (int) Json.number(request, "batch");
    window = (int) Json.number(request, "window");
    duration = TimeUnit.MILLISECONDS.toNanos(Json.number(request, "duration_ms"));
    partLogs =
        LongStream.range(0, Json.number(request, "parts")).mapToObj(i -> log + "-" + i).toList();
  }

  JsonObject run() {
    return window == 1 || !partLogs.isEmpty() ? runBlocking() : runPipelined();
  }

  private JsonObject runBlocking() {
    long[] samples = new long[MAX_SAMPLES];
    long calls = 0;
    long start = System.nanoTime();
    long now = start;
    do {
      long before = now;
      if (!partLogs.isEmpty()) {
        client.commit(newCommit());
      } else if (batch == 1) {
        client.append(log, body);
      } else {
        client.append(log, newBatch());
      }
      now = System.nanoTime();
      samples[(int) (calls++ % MAX_SAMPLES)] = now - before;
    } while (now - start < duration);
    int count = (int) Math.min(calls, MAX_SAMPLES);
    Arrays.sort(samples, 0, count);
    JsonObject answer = answer(calls, now - start);
    answer.addProperty("p50_nanos", samples[count / 2]);
    answer.addProperty("p99_nanos", samples[(int) (count * 99L / 100)]);
    return answer;
  }

  private JsonObject runPipelined() {
    ArrayDeque<CompletableFuture<AppendResult>> unanswered = new ArrayDeque<>(window);
    long calls = 0;
    long start = System.nanoTime();
    do {
      if (unanswered.size() == window) {
        unanswered.remove().join();
      }
      unanswered.add(
          batch == 1 ? client.appendAsync(log, body) : client.appendAsync(log, newBatch()));
      calls++;
    } while (System.nanoTime() - start < duration);
    unanswered.forEach(CompletableFuture::join);
    return answer(calls, System.nanoTime() - start);
  }

  private List<Record> newBatch() {
    List<Record> records = new ArrayList<>(batch);
    for (int i = 0; i < batch; i++) {
      records.add(Record.newBuilder().setBody(bodyString).build());
    }
    return records;
  }

  private Commit newCommit() {
    Commit.Builder commit = Commit.newBuilder();
    for (String partLog : partLogs) {
      commit.addAppends(AppendRequest.newBuilder().setLog(partLog).addAllRecords(newBatch()));
    }
    return commit.build();
  }

  private JsonObject answer(long calls, long nanos) {
    JsonObject answer = new JsonObject();
    answer.addProperty("records", calls * batch * Math.max(1, partLogs.size()));
    answer.addProperty("nanos", nanos);
    return answer;
  }
}
