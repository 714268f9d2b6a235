package peers;

import dev.firmlog.AppendResult;
import dev.firmlog.FirmlogClient;
import dev.firmlog.v1.Record;
import java.util.ArrayDeque;
import java.util.concurrent.CompletableFuture;

/** firmlog's Java client, for the comparisons whose peers have Java clients. */
final class FirmlogPeer implements Load.Peer {
  private static final String APPENDS = "bench";
  private static final String HISTORY = "history";

  private record Call(CompletableFuture<AppendResult> answer, long sent) {}

  private final FirmlogClient client;
  private boolean hasHistory;

  FirmlogPeer(String address) {
    client = FirmlogClient.connect(address);
  }

  @Override
  public Meter run(Load.Request request) {
    boolean plain = request.threads() * request.batch() * request.logs() == 1;
    return switch (plain && request.rate() == 0 ? request.kind() : "") {
      case "append" -> append(request);
      case "read" -> read(request);
      default -> throw new IllegalArgumentException("cannot do " + request);
    };
  }

  private Meter append(Load.Request request) {
    var window = new ArrayDeque<Call>(request.depth());
    Meter meter = new Meter(request);
    for (long now = meter.start; now < meter.end; ) {
      window.add(new Call(client.appendAsync(APPENDS, Load.BODY), now));
      if (window.size() == request.depth()) {
        Call oldest = window.remove();
        oldest.answer().join();
        now = System.nanoTime();
        meter.answered(oldest.sent(), now, 1);
      }
    }
    client.flush();
    return meter;
  }

  private Meter read(Load.Request request) {
    if (!hasHistory) {
      client.createLog(HISTORY);
      for (int i = 0; i < Load.HISTORY_RECORDS; i++) {
        client.appendAsync(HISTORY, Load.BODY);
      }
      client.flush();
      hasHistory = true;
    }
    Meter meter = new Meter(request);
    for (long now = meter.start; now < meter.end; ) {
      try (var reader = client.read(HISTORY, 1)) {
        for (var batch = reader.nextBatch();
            batch.isPresent() && now < meter.end;
            batch = reader.nextBatch()) {
          for (Record record : batch.get().getRecordsList()) {
            if (record.getBody().size() != Load.BODY.length) {
              throw new IllegalStateException("a record changed size");
            }
          }
          long before = now;
          now = System.nanoTime();
          meter.answered(before, now, batch.get().getRecordsCount());
        }
      }
    }
    return meter;
  }
}
