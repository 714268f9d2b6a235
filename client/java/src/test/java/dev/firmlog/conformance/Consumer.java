package dev.firmlog.conformance;

import com.google.gson.JsonObject;
import dev.firmlog.FirmlogClient;
import dev.firmlog.FirmlogException;
import dev.firmlog.Output;
import dev.firmlog.v1.Reason;
import dev.firmlog.v1.Record;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;

/** A thread that copies each record of a log to some others. */
final class Consumer {
  private static final class HandlerFailure extends Exception {
    private static final long serialVersionUID = 1;
  }

  private final List<String> outputs = new ArrayList<>();
  private final Thread thread;
  private final CompletableFuture<Void> ended = new CompletableFuture<>();
  private long handled;

  Consumer(FirmlogClient client, JsonObject request) {
    if (request.has("outputs")) {
      request.getAsJsonArray("outputs").forEach(name -> outputs.add(name.getAsString()));
    }
    thread = new Thread(() -> run(client, request));
    thread.setDaemon(true);
    thread.start();
  }

  JsonObject end(boolean cancel) {
    if (cancel) {
      thread.interrupt();
    }
    boolean handlerFailed = false;
    try {
      ended.join();
    } catch (CompletionException e) {
      handlerFailed = e.getCause() instanceof HandlerFailure;
      boolean cancelled =
          e.getCause() instanceof FirmlogException f && f.reason() == Reason.REASON_CANCELLED;
      if (!handlerFailed && !(cancel && cancelled)) {
        throw e;
      }
    }
    JsonObject answer = new JsonObject();
    answer.addProperty("handled", handled);
    answer.addProperty("handler_failed", handlerFailed);
    return answer;
  }

  private void run(FirmlogClient client, JsonObject request) {
    String log = Json.text(request, "log");
    String cursor = Json.text(request, "cursor");
    try {
      if (Json.flag(request, "until_caught_up")) {
        client.consumeUntilCaughtUp(log, cursor, this::handle);
      } else {
        client.consume(log, cursor, this::handle);
      }
      ended.complete(null);
    } catch (HandlerFailure | RuntimeException e) {
      ended.completeExceptionally(e);
    }
  }

  private List<Output> handle(Record record) throws HandlerFailure {
    handled++;
    if (record.getBody().toStringUtf8().equals("fail")) {
      throw new HandlerFailure();
    }
    return outputs.stream().map(log -> new Output(log, record)).toList();
  }
}
