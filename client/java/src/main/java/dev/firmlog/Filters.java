package dev.firmlog;

import com.google.protobuf.ByteString;
import dev.firmlog.v1.Filter;
import dev.firmlog.v1.Header;

/** Makes the filters of a {@code ReadRequest}: tests that the daemon makes of each record. */
public final class Filters {
  private Filters() {}

  /** A line of the body contains a match. The syntax is RE2's, not that of {@code Pattern}. */
  public static Filter regex(String expression) {
    return Filter.newBuilder().setRegex(expression).build();
  }

  /** The same, with letters of either case. */
  public static Filter regexIgnoringCase(String expression) {
    return Filter.newBuilder().setRegex(expression).setIgnoreCase(true).build();
  }

  /** It has a header with this name and exactly this value. */
  public static Filter header(String name, ByteString value) {
    return Filter.newBuilder().setHeader(Header.newBuilder().setName(name).setValue(value)).build();
  }

  /** It has a header with this name, whatever its value. */
  public static Filter hasHeader(String name) {
    return Filter.newBuilder().setHeaderName(name).build();
  }

  /** It has exactly this key. Empty means no key. */
  public static Filter key(ByteString key) {
    return Filter.newBuilder().setKey(key).build();
  }

  /** Passes the records that {@code filter} does not. */
  public static Filter not(Filter filter) {
    return filter.toBuilder().setNegate(!filter.getNegate()).build();
  }
}
