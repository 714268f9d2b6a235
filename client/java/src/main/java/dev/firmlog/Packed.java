package dev.firmlog;

import com.google.protobuf.ByteString;
import com.google.protobuf.UnknownFieldSet;
import com.google.protobuf.UnknownFieldSet.Field;
import com.google.protobuf.UnsafeByteOperations;
import dev.firmlog.v1.AppendRequest;
import dev.firmlog.v1.Commit;
import dev.firmlog.v1.Header;
import dev.firmlog.v1.Reason;
import dev.firmlog.v1.Record;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.List;

/**
 * The records of one call, checked against the limits and in packed form (docs/format.md). With a
 * count of 0, it is a serialized commit.
 */
record Packed(byte[] bytes, int count) {
  static final int MAX_BATCH_RECORDS = 32768;
  static final int MAX_BATCH_BYTES = 3 << 20;

  private static final int MAX_NAME_BYTES = 128;
  private static final int MAX_SHORT_KEY_BYTES = 65535;
  private static final int MAX_HEADERS = 64;
  private static final int MAX_HEADER_NAME_BYTES = 255;
  private static final int MAX_HEADER_VALUE_BYTES = 65535;
  private static final int HEADER_SURCHARGE_BYTES = 8;
  private static final int MAX_RECORD_BYTES = 1 << 20;
  private static final int MAX_COMMIT_BYTES = 3840 << 10;

  private static final int SIZE_MASK = (1 << 24) - 1;
  private static final int HAS_KEY = 1 << 24;
  private static final int HAS_HEADERS = 1 << 25;
  private static final int HAS_TIME = 1 << 27;

  static Packed of(byte[] body) {
    checkLimit("a record", body.length, MAX_RECORD_BYTES, "bytes");
    byte[] bytes = new byte[Integer.BYTES + body.length];
    view(bytes).putInt(body.length).put(body);
    return new Packed(bytes, 1);
  }

  static Packed of(List<Record> records) {
    if (records.isEmpty()) {
      throw Errors.invalid("the batch has no records");
    }
    checkLimit("the batch", records.size(), MAX_BATCH_RECORDS, "records");
    long size = 0;
    long packedSize = 0;
    for (Record record : records) {
      long recordSize = check(record);
      size += recordSize;
      packedSize += Integer.BYTES + recordSize + (record.getKey().isEmpty() ? 0 : Short.BYTES);
      if (record.getKey().size() > MAX_SHORT_KEY_BYTES) {
        packedSize += Integer.BYTES;
      }
      if (record.getHeadersCount() > 0) {
        packedSize += 1 + record.getHeadersCount() * (1 + Short.BYTES - HEADER_SURCHARGE_BYTES);
      }
    }
    checkLimit("the batch", size, MAX_BATCH_BYTES, "bytes");
    ByteBuffer out = view(new byte[(int) packedSize]);
    for (Record record : records) {
      pack(record, out);
    }
    return new Packed(out.array(), records.size());
  }

  static Packed of(Commit commit) {
    return new Packed(check(commit).toByteArray(), 0);
  }

  /** Checks only what could not be sent. The daemon checks the rest. */
  static Commit check(Commit commit) {
    for (int i = 0; i < commit.getAppendsCount(); i++) {
      AppendRequest part = commit.getAppends(i);
      for (int j = 0; j < part.getRecordsCount(); j++) {
        check(part.getRecords(j));
      }
    }
    // A size past 2 GiB has overflowed.
    long size = Integer.toUnsignedLong(commit.getSerializedSize());
    checkLimit("the encoded commit", size, MAX_COMMIT_BYTES, "bytes");
    return commit;
  }

  boolean isCommit() {
    return count == 0;
  }

  /** Adds the records to a request, which shares their bytes. */
  void addTo(AppendRequest.Builder request) {
    if (isCommit()) {
      // As a field of no known type, it need not be parsed only to be serialized again.
      Field field =
          Field.newBuilder().addLengthDelimited(UnsafeByteOperations.unsafeWrap(bytes)).build();
      request.setUnknownFields(
          UnknownFieldSet.newBuilder().addField(AppendRequest.COMMIT_FIELD_NUMBER, field).build());
      return;
    }
    for (ByteBuffer in = view(bytes); in.hasRemaining(); ) {
      int word = in.getInt();
      int end = in.position() + (word & SIZE_MASK);
      Record.Builder record = Record.newBuilder();
      if ((word & HAS_TIME) != 0) {
        record.setWriterTimeUnixNanos(in.getLong());
      }
      if ((word & HAS_KEY) != 0) {
        int size = Short.toUnsignedInt(in.getShort());
        record.setKey(take(in, size != 0 ? size : in.getInt()));
      }
      for (int left = (word & HAS_HEADERS) != 0 ? in.get() : 0; left > 0; left--) {
        int nameSize = Byte.toUnsignedInt(in.get());
        int valueSize = Short.toUnsignedInt(in.getShort());
        record.addHeaders(
            Header.newBuilder().setNameBytes(take(in, nameSize)).setValue(take(in, valueSize)));
      }
      request.addRecords(record.setBody(take(in, end - in.position())));
    }
  }

  /** A longer one might not fit a ring or a message. The daemon checks the rest. */
  static void checkName(String log) {
    if (log.length() > MAX_NAME_BYTES) {
      throw Errors.invalid("bad log name: it has more than " + MAX_NAME_BYTES + " bytes");
    }
  }

  /** Returns the size that counts towards the limits. */
  static long check(Record record) {
    checkLimit("a record", record.getHeadersCount(), MAX_HEADERS, "headers");
    long size = (long) record.getBody().size() + record.getKey().size();
    size += record.hasWriterTimeUnixNanos() ? Long.BYTES : 0;
    for (int i = 0; i < record.getHeadersCount(); i++) {
      String name = record.getHeaders(i).getName();
      int valueSize = record.getHeaders(i).getValue().size();
      checkLimit("a header name", name.length(), MAX_HEADER_NAME_BYTES, "bytes");
      if (name.isEmpty() || !name.chars().allMatch(c -> c >= ' ' && c <= '~')) {
        throw Errors.invalid("a header name must be printable ASCII, and not empty");
      }
      checkLimit("a header value", valueSize, MAX_HEADER_VALUE_BYTES, "bytes");
      size += name.length() + valueSize + HEADER_SURCHARGE_BYTES;
    }
    checkLimit("a record", size, MAX_RECORD_BYTES, "bytes");
    return size;
  }

  static void checkLimit(String what, long size, int limit, String unit) {
    if (size > limit) {
      throw Errors.refusal(
          Reason.REASON_TOO_LARGE,
          what + " has " + size + " " + unit + ", and the limit is " + limit);
    }
  }

  private static void pack(Record record, ByteBuffer out) {
    int start = out.position();
    out.putInt(0);
    int flags = 0;
    if (record.hasWriterTimeUnixNanos()) {
      flags |= HAS_TIME;
      out.putLong(record.getWriterTimeUnixNanos());
    }
    if (!record.getKey().isEmpty()) {
      flags |= HAS_KEY;
      int size = record.getKey().size();
      if (size > MAX_SHORT_KEY_BYTES) {
        out.putShort((short) 0).putInt(size);
      } else {
        out.putShort((short) size);
      }
      put(record.getKey(), out);
    }
    if (record.getHeadersCount() > 0) {
      flags |= HAS_HEADERS;
      out.put((byte) record.getHeadersCount());
      for (Header header : record.getHeadersList()) {
        out.put((byte) header.getName().length()).putShort((short) header.getValue().size());
        put(header.getValue(), out.put(header.getName().getBytes(StandardCharsets.US_ASCII)));
      }
    }
    put(record.getBody(), out);
    out.putInt(start, flags | (out.position() - start - Integer.BYTES));
  }

  private static void put(ByteString value, ByteBuffer out) {
    value.copyTo(out.array(), out.position());
    out.position(out.position() + value.size());
  }

  private static ByteString take(ByteBuffer in, int size) {
    int start = in.position();
    in.position(start + size);
    return UnsafeByteOperations.unsafeWrap(in.array(), start, size);
  }

  private static ByteBuffer view(byte[] bytes) {
    return ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN);
  }
}
