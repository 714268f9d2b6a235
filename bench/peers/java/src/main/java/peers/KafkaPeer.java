package peers;

import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Topics of one partition that flush every message, with idempotent producers. */
final class KafkaPeer implements Load.Peer {
  private static final String APPENDS = "bench";
  private static final String HISTORY = "history";
  private static final Duration POLL = Duration.ofSeconds(1);

  private enum Tuning {
    LATENCY(0, 16 << 10),
    PIPELINED(0, 512 << 10),
    BATCHED(5, 512 << 10);

    final int lingerMillis;
    final int batchBytes;

    Tuning(int lingerMillis, int batchBytes) {
      this.lingerMillis = lingerMillis;
      this.batchBytes = batchBytes;
    }
  }

  private record ProducerKey(Tuning tuning, int index) {}

  private final String address;
  // Kept, so that no round pays for connecting or for filling a buffer pool.
  private final Map<ProducerKey, KafkaProducer<byte[], byte[]>> producers = new HashMap<>();
  private boolean hasHistory;

  KafkaPeer(String address) throws Exception {
    this.address = address;
    try (Admin admin = Admin.create(Map.of("bootstrap.servers", address))) {
      admin.createTopics(List.of(topic(APPENDS), topic(HISTORY))).all().get();
    }
  }

  @Override
  public Meter run(Load.Request request) throws Exception {
    return switch (request.logs() == 1 ? request.kind() : "") {
      case "append" -> append(request);
      case "read" -> read(request);
      case "follow" -> follow(request);
      default -> throw new IllegalArgumentException("cannot do " + request);
    };
  }

  private Meter append(Load.Request request) throws InterruptedException {
    Tuning tuning =
        request.batch() > 1
            ? Tuning.BATCHED
            : request.depth() > 1 ? Tuning.PIPELINED : Tuning.LATENCY;
    var clients = new ArrayList<KafkaProducer<byte[], byte[]>>();
    for (int i = 0; i < request.clients(); i++) {
      clients.add(producer(tuning, i));
    }
    Meter meter = new Meter(request);
    var threads = new ArrayList<Thread>();
    for (int i = 0; i < request.threads(); i++) {
      var client = clients.get(i % clients.size());
      threads.add(new Thread(() -> write(client, request, meter)));
    }
    threads.forEach(Thread::start);
    for (Thread thread : threads) {
      thread.join();
    }
    return meter;
  }

  private static void write(
      KafkaProducer<byte[], byte[]> producer, Load.Request request, Meter meter) {
    // The producer makes its own batches, so only its buffer bounds batched work.
    int window = request.batch() > 1 ? Integer.MAX_VALUE : request.depth();
    Semaphore room = new Semaphore(window);
    var record = record(APPENDS);
    for (long sent = 0; ; sent++) {
      room.acquireUninterruptibly();
      long now = System.nanoTime();
      if (now >= meter.end) {
        break;
      }
      long due = request.rate() == 0 ? now : meter.start + request.due(sent);
      for (; now < due; now = System.nanoTime()) {
        LockSupport.parkNanos(due - now);
      }
      producer.send(
          record,
          (metadata, error) -> {
            if (error != null) {
              Load.fail(error);
            }
            synchronized (meter) {
              meter.answered(due, System.nanoTime(), 1);
            }
            room.release();
          });
    }
    room.acquireUninterruptibly(window - 1);
  }

  private Meter read(Load.Request request) {
    if (!hasHistory) {
      var producer = producer(Tuning.BATCHED, 0);
      for (int i = 0; i < Load.HISTORY_RECORDS; i++) {
        producer.send(record(HISTORY));
      }
      producer.flush();
      hasHistory = true;
    }
    var partition = new TopicPartition(HISTORY, 0);
    // Or each return to the start would wait out a fetch that is parked at the end.
    try (var consumer = consumer(partition, 0)) {
      consumer.seek(partition, 0);
      consumer.poll(POLL);
      Meter meter = new Meter(request);
      for (long now = meter.start; now < meter.end; ) {
        int count = 0;
        for (var record : consumer.poll(POLL)) {
          if (record.value().length != Load.BODY.length) {
            throw new IllegalStateException("a record changed size");
          }
          count++;
        }
        if (consumer.position(partition) == Load.HISTORY_RECORDS) {
          consumer.seek(partition, 0);
        }
        long before = now;
        now = System.nanoTime();
        meter.answered(before, now, count);
      }
      return meter;
    }
  }

  private Meter follow(Load.Request request) throws Exception {
    var producer = producer(Tuning.LATENCY, 0);
    var partition = new TopicPartition(APPENDS, 0);
    try (var consumer = consumer(partition, 100)) {
      consumer.seekToEnd(List.of(partition));
      consumer.position(partition);
      Meter meter = new Meter(request);
      for (long now = meter.start; now < meter.end; now = System.nanoTime()) {
        var answer = producer.send(record(APPENDS));
        while (consumer.poll(POLL).isEmpty()) {
          if (answer.isDone()) {
            answer.get(); // Throws if the record is never coming.
          }
        }
        meter.answered(now, System.nanoTime(), 1);
        answer.get();
      }
      return meter;
    }
  }

  private KafkaProducer<byte[], byte[]> producer(Tuning tuning, int index) {
    Map<String, Object> settings = connection();
    settings.put("acks", "all");
    settings.put("linger.ms", tuning.lingerMillis);
    settings.put("batch.size", tuning.batchBytes);
    return producers.computeIfAbsent(
        new ProducerKey(tuning, index),
        key -> new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer()));
  }

  private KafkaConsumer<byte[], byte[]> consumer(TopicPartition partition, int fetchWaitMillis) {
    Map<String, Object> settings = connection();
    settings.put("max.poll.records", 10_000);
    settings.put("fetch.max.wait.ms", fetchWaitMillis);
    var consumer =
        new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    consumer.assign(List.of(partition));
    return consumer;
  }

  private Map<String, Object> connection() {
    // The kernel sizes the sockets' buffers, as it does for everyone else.
    return new HashMap<>(
        Map.of("bootstrap.servers", address, "send.buffer.bytes", -1, "receive.buffer.bytes", -1));
  }

  private static NewTopic topic(String name) {
    return new NewTopic(name, 1, (short) 1).configs(Map.of("flush.messages", "1"));
  }

  private static ProducerRecord<byte[], byte[]> record(String topic) {
    return new ProducerRecord<>(topic, 0, null, Load.BODY);
  }
}
