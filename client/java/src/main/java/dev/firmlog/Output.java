package dev.firmlog;

import dev.firmlog.v1.Record;
import java.util.Objects;

/** A record that a {@link RecordHandler} wants appended to a log. */
public record Output(String log, Record record) {
  public Output {
    Objects.requireNonNull(log, "log");
    Objects.requireNonNull(record, "record");
  }
}
