package example;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.protobuf.ByteString;
import dev.firmlog.FirmlogClient;
import dev.firmlog.FirmlogException;
import dev.firmlog.LogReader;
import dev.firmlog.LogWriter;
import dev.firmlog.WriterOptions;
import dev.firmlog.v1.FenceResponse;
import dev.firmlog.v1.Reason;
import dev.firmlog.v1.Record;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * A key-value store in memory, whose write-ahead log is in firmlog. Every copy follows the log. The
 * primary is the one that fenced it last, and the others are standbys.
 */
public final class KvStore {
  private static final String LOG = "kv";

  private final FirmlogClient client;

  /** Null on a standby. */
  private LogWriter writer;

  // `this` guards these.
  private final Map<String, String> values = new HashMap<>();
  private long appliedLsn;
  private FirmlogException followFailure;

  private KvStore(FirmlogClient client) {
    this.client = client;
  }

  public static void main(String[] args) throws IOException, InterruptedException {
    try (FirmlogClient client = FirmlogClient.connect(args.length > 0 ? args[0] : "");
        LogReader reader = client.follow(LOG, 1)) {
      try {
        client.createLog(LOG);
      } catch (FirmlogException e) {
        if (e.reason() != Reason.REASON_LOG_EXISTS) {
          throw e;
        }
      }
      KvStore store = new KvStore(client);
      new Thread(() -> store.follow(reader)).start();
      BufferedReader in = new BufferedReader(new InputStreamReader(System.in, UTF_8));
      PrintStream out = new PrintStream(System.out, true, UTF_8);
      for (String line; (line = in.readLine()) != null; ) {
        out.println(store.run(line.split(" ", 3)));
      }
    }
  }

  private String run(String[] words) throws InterruptedException {
    if (words.length == 1 && words[0].equals("promote")) {
      return promote();
    }
    if (words.length == 2 && words[0].equals("get")) {
      return get(words[1]);
    }
    if (words.length == 3 && words[0].equals("put")) {
      return put(words[1], words[2]);
    }
    return "say promote, get KEY or put KEY VALUE";
  }

  /** Once the fence is up the old primary can add nothing, so the tail that it gives is final. */
  private String promote() throws InterruptedException {
    FenceResponse fence = client.fence(LOG);
    awaitApplied(fence.getNextLsn() - 1);
    writer = client.openWriter(LOG, WriterOptions.DEFAULT.withFenceToken(fence.getFenceToken()));
    return "primary from LSN " + fence.getNextLsn();
  }

  private String put(String key, String value) {
    if (writer == null) {
      return "refused: this is a standby";
    }
    Record record =
        Record.newBuilder()
            .setKey(ByteString.copyFromUtf8(key))
            .setBody(ByteString.copyFromUtf8(value))
            .build();
    try {
      return "stored at LSN " + writer.append(List.of(record)).lastLsn();
    } catch (FirmlogException e) {
      writer = null; // Any failure stops a writer.
      return e.reason() == Reason.REASON_FENCED
          ? "refused: another primary took over"
          : "now a standby: " + e.getMessage();
    }
  }

  /** Catches up first, so that not even a deposed primary gives a stale value. */
  private String get(String key) throws InterruptedException {
    awaitApplied(client.describeLog(LOG).getNextLsn() - 1);
    synchronized (this) {
      return values.getOrDefault(key, "(none)");
    }
  }

  private void follow(LogReader reader) {
    try {
      reader.forEach(this::apply);
    } catch (FirmlogException e) {
      synchronized (this) {
        followFailure = e;
        notifyAll();
      }
    }
  }

  private synchronized void apply(Record record) {
    values.put(record.getKey().toStringUtf8(), record.getBody().toStringUtf8());
    appliedLsn = record.getLsn();
    notifyAll();
  }

  private synchronized void awaitApplied(long lsn) throws InterruptedException {
    while (appliedLsn < lsn) {
      if (followFailure != null) {
        throw new IllegalStateException("cannot follow the log", followFailure);
      }
      wait();
    }
  }
}
