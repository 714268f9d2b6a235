package dev.firmlog.kafka;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.Future;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.CloseOptions;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Drives Kafka's own client, as tests/kafka/clients.py describes. */
public final class Driver {
  private final Map<String, Object> properties = new HashMap<>();
  private final List<Future<RecordMetadata>> sent = new ArrayList<>();
  private final List<Integer> revoked = new ArrayList<>();
  private KafkaProducer<String, String> producer;
  private KafkaConsumer<String, String> consumer;

  private Driver() {}

  public static void main(String[] arguments) throws IOException {
    var json = new ObjectMapper();
    var driver = new Driver();
    var input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    var output = new PrintStream(System.out, true, UTF_8);
    for (String line; (line = input.readLine()) != null; ) {
      Object answer;
      try {
        answer = Map.of("ok", driver.run(json.readTree(line)));
      } catch (Exception failure) {
        answer = Map.of("error", Map.of("message", failure + " from " + failure.getCause()));
      }
      output.println(json.writeValueAsString(answer));
    }
  }

  private Map<String, ?> run(JsonNode command) throws Exception {
    String topic = command.path("topic").asText();
    int partitions = command.path("partitions").asInt();
    switch (command.get("op").asText()) {
      case "configure" -> {
        for (var setting : command.get("settings").properties()) {
          properties.put(setting.getKey(), setting.getValue().asText());
        }
      }
      case "close" -> close(command.has("abruptly"));
      case "create" -> create(topic, partitions);
      case "produce" -> command.get("records").forEach(record -> produce(topic, record));
      case "transact" -> producer().initTransactions();
      case "subscribe" -> subscribe(topic, partitions);
      case "commit" -> consumer.commitSync();
      case "flush" -> {
        return Map.of("offsets", flush());
      }
      case "poll" -> {
        return poll();
      }
      case "offset_at" -> {
        var partition = new TopicPartition(topic, 0);
        var time = Map.of(partition, command.get("time").asLong());
        var found = consumer().offsetsForTimes(time).get(partition);
        return Map.of("offset", found == null ? -1 : found.offset());
      }
      case "tool" -> {
        List<String> words = new ArrayList<>();
        command.get("arguments").forEach(word -> words.add(word.asText()));
        return Tools.run(command.get("name").asText(), words);
      }
      default -> throw new IllegalArgumentException(command.toString());
    }
    return Map.of();
  }

  private KafkaProducer<String, String> producer() {
    if (producer == null) {
      producer = new KafkaProducer<>(properties, new StringSerializer(), new StringSerializer());
    }
    return producer;
  }

  private KafkaConsumer<String, String> consumer() {
    if (consumer == null) {
      var text = new StringDeserializer();
      consumer = new KafkaConsumer<>(properties, text, text);
    }
    return consumer;
  }

  private void close(boolean abruptly) {
    if (producer != null) {
      producer.close(Duration.ZERO);
    }
    if (consumer != null) {
      consumer.close(CloseOptions.timeout(Duration.ofSeconds(abruptly ? 0 : 30)));
    }
    producer = null;
    consumer = null;
    properties.clear();
    sent.clear();
    revoked.clear();
  }

  private void create(String topic, int partitions) throws Exception {
    try (var admin = Admin.create(properties)) {
      var wanted = new NewTopic(topic, Optional.of(partitions), Optional.empty());
      admin.createTopics(List.of(wanted)).all().get();
    }
  }

  private void produce(String topic, JsonNode fields) {
    var record =
        new ProducerRecord<>(
            topic,
            fields.get("partition").asInt(),
            fields.get("time").isNull() ? null : fields.get("time").asLong(),
            fields.get("key").textValue(),
            fields.get("value").textValue());
    for (JsonNode header : fields.get("headers")) {
      String value = header.get(1).textValue();
      record.headers().add(header.get(0).asText(), value == null ? null : value.getBytes(UTF_8));
    }
    sent.add(producer().send(record));
  }

  private List<Long> flush() throws Exception {
    var owed = List.copyOf(sent);
    sent.clear();
    List<Long> offsets = new ArrayList<>();
    for (var result : owed) {
      offsets.add(result.get().offset());
    }
    return offsets;
  }

  private void subscribe(String topic, int partitions) {
    if (!properties.containsKey("group.id")) {
      var all = IntStream.range(0, partitions).mapToObj(n -> new TopicPartition(topic, n));
      consumer().assign(all.toList());
      return;
    }
    var listener =
        new ConsumerRebalanceListener() {
          @Override
          public void onPartitionsAssigned(Collection<TopicPartition> gained) {}

          @Override
          public void onPartitionsRevoked(Collection<TopicPartition> lost) {
            lost.forEach(partition -> revoked.add(partition.partition()));
          }
        };
    consumer().subscribe(List.of(topic), listener);
  }

  private Map<String, ?> poll() {
    List<List<?>> records = new ArrayList<>();
    for (var record : consumer.poll(Duration.ofMillis(100))) {
      List<List<String>> headers = new ArrayList<>();
      for (var header : record.headers()) {
        String value = header.value() == null ? null : new String(header.value(), UTF_8);
        headers.add(Arrays.asList(header.key(), value));
      }
      records.add(
          Arrays.asList(
              record.value(),
              record.key(),
              headers,
              record.timestamp(),
              record.partition(),
              record.offset()));
    }
    var assigned = consumer.assignment().stream().map(TopicPartition::partition).toList();
    return Map.of("records", records, "assigned", assigned, "revoked", revoked);
  }
}
