package dev.firmlog;

import dev.firmlog.v1.AppendRequest;
import dev.firmlog.v1.Record;
import java.util.Map;
import java.util.Objects;

/** A record that a {@link RecordHandler} or a {@link JobHandler} wants appended to a log. */
public record Output(String log, Record record) {
  public Output {
    Objects.requireNonNull(log, "log");
    Objects.requireNonNull(record, "record");
  }

  /** Adds it to a commit's appends, which are by log. */
  void addTo(Map<String, AppendRequest.Builder> appends) {
    // A record that was read has these, and the limit on a commit's encoding leaves them no room.
    Record bare = record.toBuilder().clearLsn().clearTimeUnixNanos().build();
    appends.computeIfAbsent(log, name -> AppendRequest.newBuilder().setLog(name)).addRecords(bare);
  }
}
