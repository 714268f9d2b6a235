package dev.firmlog.conformance;

import com.google.gson.JsonArray;
import com.google.gson.JsonObject;
import dev.firmlog.Filters;
import dev.firmlog.FirmlogClient;
import dev.firmlog.LogReader;
import dev.firmlog.v1.Filter;
import dev.firmlog.v1.ReadRequest;
import java.util.Optional;
import java.util.stream.Stream;

/** Opens the driver's readers. */
final class Reads {
  private Reads() {}

  static LogReader open(FirmlogClient client, JsonObject fields) {
    ReadRequest.Builder request = Json.read(fields, ReadRequest.newBuilder());
    for (int i = 0; i < request.getFiltersCount(); i++) {
      request.setFilters(i, remade(request.getFilters(i)));
    }
    return client.read(request.build());
  }

  static JsonObject batches(FirmlogClient client, JsonObject fields) {
    JsonArray batches = new JsonArray();
    try (LogReader reader = open(client, fields)) {
      Stream.generate(reader::nextBatch)
          .takeWhile(Optional::isPresent)
          .forEach(batch -> batches.add(Json.write(batch.get())));
    }
    JsonObject answer = new JsonObject();
    answer.add("batches", batches);
    return answer;
  }

  /** As a user would make it, so that the scenarios cover {@link Filters}. */
  private static Filter remade(Filter given) {
    Filter made =
        switch (given.getTestCase()) {
          case REGEX ->
              given.getIgnoreCase()
                  ? Filters.regexIgnoringCase(given.getRegex())
                  : Filters.regex(given.getRegex());
          case HEADER -> Filters.header(given.getHeader().getName(), given.getHeader().getValue());
          case HEADER_NAME -> Filters.hasHeader(given.getHeaderName());
          case KEY -> Filters.key(given.getKey());
          case TEST_NOT_SET -> Filter.getDefaultInstance();
        };
    return given.getNegate() ? Filters.not(made) : made;
  }
}
