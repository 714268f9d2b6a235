package dev.firmlog.conformance;

import com.google.gson.JsonArray;
import com.google.gson.JsonObject;
import dev.firmlog.AppendResult;
import dev.firmlog.FirmlogClient;
import dev.firmlog.LogWriter;
import java.nio.charset.StandardCharsets;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/** Threads that append numbered records until they are stopped. */
final class Load {
  private static final int MAX_RECORDS = 1_000_000;

  private final List<CompletableFuture<Integer>> counts = new ArrayList<>();
  private volatile boolean stopped;

  Load(FirmlogClient client, JsonObject request) {
    for (int i = 0; i < Json.number(request, "threads"); i++) {
      String prefix = Json.text(request, "load") + " " + i + " ";
      counts.add(CompletableFuture.supplyAsync(() -> run(client, request, prefix), Load::spawn));
    }
  }

  JsonObject stop() {
    stopped = true;
    CompletableFuture.allOf(counts.toArray(CompletableFuture<?>[]::new)).join();
    JsonArray array = new JsonArray();
    counts.forEach(count -> array.add(count.join()));
    JsonObject answer = new JsonObject();
    answer.add("counts", array);
    return answer;
  }

  private static void spawn(Runnable body) {
    Thread thread = new Thread(body);
    thread.setDaemon(true);
    thread.start();
  }

  private int run(FirmlogClient client, JsonObject request, String prefix) {
    String log = Json.text(request, "log");
    long window = Json.number(request, "window");
    boolean useWriter = request.has("use_writer") && request.get("use_writer").getAsBoolean();
    LogWriter writer = useWriter ? client.openWriter(log) : null;
    ArrayDeque<CompletableFuture<AppendResult>> unanswered = new ArrayDeque<>();
    int count = 0;
    for (; !stopped && count < MAX_RECORDS; count++) {
      byte[] body = (prefix + count).getBytes(StandardCharsets.UTF_8);
      if (window > 1) {
        unanswered.add(useWriter ? writer.appendAsync(body) : client.appendAsync(log, body));
      } else if (useWriter) {
        writer.append(body);
      } else {
        client.append(log, body);
      }
      if (unanswered.size() == window) {
        unanswered.remove().join();
      }
    }
    unanswered.forEach(CompletableFuture::join);
    return count;
  }
}
