package peers;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Random;

/**
 * Puts load on Aeron Archive, Kafka or firmlog: {@code Load aeron|kafka|firmlog ADDRESS}.
 *
 * <p>It answers each line of standard input with a line of JSON; see work.py for both. One process
 * serves a whole run, so that its code stays compiled.
 */
public final class Load {
  static final byte[] BODY = new byte[128];
  static final int HISTORY_RECORDS = 2_000_000;

  static {
    Random random = new Random(1);
    for (int i = 0; i < BODY.length; i++) {
      BODY[i] = (byte) ('a' + random.nextInt(26));
    }
  }

  interface Peer {
    Meter run(Request request) throws Exception;
  }

  record Request(
      String kind,
      int clients,
      int threads,
      int depth,
      int batch,
      int logs,
      int rate,
      double warmup,
      double seconds,
      long records) {
    static Request parse(String line) {
      String[] words = line.split(" ");
      return new Request(
          words[0],
          Integer.parseInt(words[1]),
          Integer.parseInt(words[2]),
          Integer.parseInt(words[3]),
          Integer.parseInt(words[4]),
          Integer.parseInt(words[5]),
          Integer.parseInt(words[6]),
          Double.parseDouble(words[7]),
          Double.parseDouble(words[8]),
          words.length > 9 ? Long.parseLong(words[9]) : 0);
    }

    /** When an open loop's record is due, in nanoseconds from the start. */
    long due(long record) {
      return (long) (record * 1e9 / rate);
    }
  }

  private Load() {}

  public static void main(String[] arguments) throws Exception {
    Thread.setDefaultUncaughtExceptionHandler((thread, error) -> fail(error));
    Peer peer =
        switch (arguments.length == 2 ? arguments[0] : "") {
          case "aeron" -> new AeronPeer(arguments[1]);
          case "kafka" -> new KafkaPeer(arguments[1]);
          case "firmlog" -> new FirmlogPeer(arguments[1]);
          default -> throw new IllegalArgumentException("usage: Load aeron|kafka|firmlog ADDRESS");
        };
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      System.out.println(peer.run(Request.parse(line)).json());
    }
    System.exit(0);
  }

  static void fail(Throwable error) {
    error.printStackTrace();
    Runtime.getRuntime().halt(1);
  }
}
