package dev.firmlog;

import static org.junit.jupiter.api.Assertions.assertEquals;

import com.google.protobuf.ByteString;
import dev.firmlog.v1.Header;
import dev.firmlog.v1.Record;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;

/** Java's integers are signed, and the packed form's are not. */
class PackedTest extends DaemonTestBase {
  private final Random random = new Random(1);

  @OnBothTransports
  void recordsOfEveryShapeComeBackUnchanged(String transport) {
    connect(transport);
    List<Record> sent = new ArrayList<>();
    for (int i = 0; i < 100; i++) {
      Record.Builder record =
          Record.newBuilder()
              .setBody(randomBytes(oneOf(0, 1, 128, 70_000)))
              .setKey(randomBytes(oneOf(0, 1, 128, 32_768, 65_535, 65_536)));
      if (random.nextBoolean()) {
        record.setWriterTimeUnixNanos(random.nextLong());
      }
      int headers = oneOf(0, 1, 2, 64);
      for (int j = 0; j < headers; j++) {
        record.addHeaders(
            Header.newBuilder()
                .setName("n".repeat(oneOf(1, 127, 128, 255)))
                .setValue(randomBytes(j < 2 ? oneOf(0, 32_767, 32_768, 65_535) : 1)));
      }
      sent.add(record.build());
      if (sent.size() % 10 == 0) {
        client.appendAsync(LOG, sent.subList(sent.size() - 10, sent.size()));
      }
    }
    client.flush();
    try (LogReader reader = client.read(LOG, 2)) {
      assertEquals(
          sent,
          reader.stream().map(r -> r.toBuilder().clearLsn().clearTimeUnixNanos().build()).toList());
    }
  }

  private int oneOf(int... sizes) {
    return sizes[random.nextInt(sizes.length)];
  }

  private ByteString randomBytes(int size) {
    byte[] bytes = new byte[size];
    random.nextBytes(bytes);
    return ByteString.copyFrom(bytes);
  }
}
