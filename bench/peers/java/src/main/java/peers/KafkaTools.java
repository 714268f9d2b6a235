package peers;

import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.UUID;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.tools.ConsumerPerformance;
import org.apache.kafka.tools.ProducerPerformance;

/**
 * Runs Kafka's own performance tools against any broker: {@code KafkaTools ADDRESS PARTITIONS}.
 *
 * <p>It is asked and answers as {@link Load} is. A new JVM for each round would mostly measure the
 * compiler, so this calls the tools' main methods again and again.
 */
public final class KafkaTools {
  private static final String TOPIC = "bench";
  // With --record-size the tool draws each byte at random, which costs more than sending it.
  private static final Path PAYLOAD = Path.of("payload");
  // The tools print their results once, at the end.
  private static final String NO_PROGRESS = "--reporting-interval 3600000";
  private static final Pattern PRODUCED =
      Pattern.compile("(?m)^(?<count>\\d+) records sent, (?<rate>[\\d.]+) records/sec.* 50th");
  // The last column is the rate without the time that joining the group took.
  private static final Pattern CONSUMED =
      Pattern.compile("(?m)^(?:[^,\n]+, ){4}(?<count>\\d+), .*, (?<rate>[\\d.]+)$");

  private interface Tool {
    void main(String[] arguments) throws Exception;
  }

  private final String address;

  private KafkaTools(String address) {
    this.address = address;
  }

  public static void main(String[] arguments) throws Exception {
    Thread.setDefaultUncaughtExceptionHandler((thread, error) -> Load.fail(error));
    Locale.setDefault(Locale.ROOT);
    Files.write(PAYLOAD, Load.BODY);
    var tools = new KafkaTools(arguments[0]);
    tools.createTopic(Integer.parseInt(arguments[1]));
    PrintStream answers = System.out;
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      answers.println(tools.run(Load.Request.parse(line)));
    }
  }

  private void createTopic(int partitions) throws Exception {
    try (Admin admin = Admin.create(Map.of("bootstrap.servers", address))) {
      admin.createTopics(List.of(new NewTopic(TOPIC, partitions, (short) 1))).all().get();
      // Kafka answers before it has the logs, and a first batch that comes too soon is overtaken.
      var ends = new HashMap<TopicPartition, OffsetSpec>();
      for (int i = 0; i < partitions; i++) {
        ends.put(new TopicPartition(TOPIC, i), OffsetSpec.latest());
      }
      admin.listOffsets(ends).all().get();
    }
  }

  private String run(Load.Request request) throws Exception {
    return switch (request.kind()) {
      case "produce" -> produce(request, "");
      case "produce-large" -> produce(request, "batch.size=" + (512 << 10));
      case "produce-one" -> produceOneAtATime(request);
      case "consume" -> consume(request);
      default -> throw new IllegalArgumentException("cannot do " + request);
    };
  }

  private String produce(Load.Request request, String settings) throws Exception {
    // The kernel sizes the sockets' buffers, as in the other benchmarks.
    String flags =
        "--throughput -1 --payload-file %s --command-property acks=all enable.idempotence=true"
            + " send.buffer.bytes=-1 receive.buffer.bytes=-1 %s";
    return rateOf(ProducerPerformance::main, flags.formatted(PAYLOAD, settings), PRODUCED, request);
  }

  private String produceOneAtATime(Load.Request request) throws Exception {
    OneInFlight.meter = new Meter(request);
    produce(request, "linger.ms=0 interceptor.classes=" + OneInFlight.class.getName());
    return OneInFlight.meter.json();
  }

  private String consume(Load.Request request) throws Exception {
    // A new group starts at the first record.
    String flags = "--socket-buffer-size -1 --timeout 60000 --group group-" + UUID.randomUUID();
    return rateOf(ConsumerPerformance::main, flags, CONSUMED, request);
  }

  /** Runs the tool, and gives the rate that it printed, if it handled exactly what was asked. */
  private String rateOf(Tool tool, String flags, Pattern summary, Load.Request request)
      throws Exception {
    var printed = new ByteArrayOutputStream();
    System.setOut(new PrintStream(printed, true, StandardCharsets.UTF_8));
    tool.main(
        "--bootstrap-server %s --topic %s --num-records %d %s %s"
            .formatted(address, TOPIC, request.records(), NO_PROGRESS, flags)
            .split(" "));
    String text = printed.toString(StandardCharsets.UTF_8);
    Matcher found = summary.matcher(text);
    if (!found.find() || Long.parseLong(found.group("count")) != request.records()) {
      throw new IllegalStateException("the tool did not finish " + request + ":\n" + text);
    }
    return "{\"records_per_second\":%s,\"counted\":%d}"
        .formatted(found.group("rate"), request.records());
  }
}
