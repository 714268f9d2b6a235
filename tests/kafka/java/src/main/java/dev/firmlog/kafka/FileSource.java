package dev.firmlog.kafka;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.source.SourceConnector;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

/** A connector that sends the lines of a small file. Only Connect remembers how far it has got. */
public final class FileSource extends SourceConnector {
  private static final String VERSION = "1";

  private Map<String, String> settings;

  @Override
  public String version() {
    return VERSION;
  }

  @Override
  public ConfigDef config() {
    return new ConfigDef()
        .define("file", ConfigDef.Type.STRING, ConfigDef.Importance.HIGH, "The file to follow.")
        .define("topic", ConfigDef.Type.STRING, ConfigDef.Importance.HIGH, "Where its lines go.");
  }

  @Override
  public void start(Map<String, String> settings) {
    this.settings = settings;
  }

  @Override
  public Class<? extends Task> taskClass() {
    return Follower.class;
  }

  @Override
  public List<Map<String, String>> taskConfigs(int most) {
    return List.of(settings);
  }

  @Override
  public void stop() {}

  /** Its offset is the count of lines that it has sent. */
  public static final class Follower extends SourceTask {
    private Map<String, String> source;
    private String topic;
    private int sent;

    @Override
    public String version() {
      return VERSION;
    }

    @Override
    public void start(Map<String, String> settings) {
      source = Map.of("file", settings.get("file"));
      topic = settings.get("topic");
      Map<String, Object> stored = context.offsetStorageReader().offset(source);
      sent = stored == null ? 0 : ((Number) stored.get("lines")).intValue();
    }

    @Override
    public List<SourceRecord> poll() throws InterruptedException {
      Thread.sleep(100);
      String[] lines = read().split("\n", -1);
      var records = new ArrayList<SourceRecord>();
      // What follows the last newline is not yet a line.
      while (sent < lines.length - 1) {
        String line = lines[sent++];
        records.add(
            new SourceRecord(source, Map.of("lines", sent), topic, Schema.STRING_SCHEMA, line));
      }
      return records;
    }

    private String read() {
      try {
        return Files.readString(Path.of(source.get("file")));
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
    }

    @Override
    public void stop() {}
  }
}
