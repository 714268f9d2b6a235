// The calls that write and read records.

#ifndef FIRMLOG_SERVER_KAFKA_PROTOCOL_RECORD_MESSAGES_H_
#define FIRMLOG_SERVER_KAFKA_PROTOCOL_RECORD_MESSAGES_H_

#include "server/kafka/protocol/message.h"

namespace firmlog::kafka {

struct Produce {
  static constexpr Api kApi{"Produce", 0, 9, 9};
  // The first with today's batches.
  static constexpr int kFirstServedVersion = 3;

  struct Partition {
    int32_t index = 0;
    BlobView records;

    void Fields(Wire& wire) { wire(index, records); }
  };
  struct Request {
    NullableString transactional_id;
    int16_t acks = 0;
    ByTopic<Partition> topics;

    void Fields(Wire& wire) {
      wire.Since(3, transactional_id);
      wire(acks, /*timeout*/ int32_t{}, topics);
    }
  };

  struct Result {
    int32_t index = 0;
    Error error{};
    int64_t base_offset = -1;
    NullableString message;

    void Fields(Wire& wire) {
      wire(index, error, base_offset);
      wire.Since(2, /*append time*/ int64_t{-1});
      wire.Since(5, /*start offset*/ int64_t{-1});
      wire.Since(8, /*records' errors*/ std::vector<int32_t>(), message);
    }
  };
  struct Response {
    ByTopic<Result> topics;

    void Fields(Wire& wire) {
      wire(topics);
      wire.Since(1, Fixed(kNoThrottle));
    }
  };
};

struct InitProducerId {
  static constexpr Api kApi{"InitProducerId", 22, 4, 2};

  struct Request {
    NullableString transactional_id;

    void Fields(Wire& wire) {
      wire(transactional_id, /*timeout*/ int32_t{});
      wire.Since(3, /*former id*/ int64_t{}, /*and epoch*/ int16_t{});
    }
  };
  struct Response {
    Error error{};
    int64_t producer_id = -1;
    int16_t epoch = -1;

    void Fields(Wire& wire) {
      wire(Fixed(kNoThrottle), error, producer_id, epoch);
    }
  };
};

struct Fetch {
  static constexpr Api kApi{"Fetch", 1, 12, 12};
  static constexpr int kFirstServedVersion = 4;

  struct Partition {
    int32_t index = 0;
    int64_t offset = 0;
    int32_t max_bytes = 0;

    void Fields(Wire& wire) {
      wire(index);
      wire.Since(9, Fixed(kNoEpoch));
      wire(offset);
      wire.Since(12, Fixed(kNoEpoch));
      wire.Since(5, /*a follower's start offset*/ int64_t{});
      wire(max_bytes);
    }
  };
  struct Request {
    int32_t max_wait_ms = 0;
    int32_t min_bytes = 0;
    int32_t max_bytes = INT32_MAX;
    int32_t session_id = 0;
    int32_t session_epoch = -1;
    ByTopic<Partition> topics;

    void Fields(Wire& wire) {
      wire(/*replica*/ int32_t{}, max_wait_ms, min_bytes);
      wire.Since(3, max_bytes);
      wire.Since(4, /*isolation*/ int8_t{});
      wire.Since(7, session_id, session_epoch);
      wire(topics);
      wire.Since(7, /*forgotten*/ ByTopic<int32_t>());
      wire.Since(11, /*rack*/ std::string());
    }
  };

  struct Result {
    int32_t index = 0;
    Error error{};
    int64_t end_offset = -1;
    int64_t start_offset = -1;
    BlobView records;

    void Fields(Wire& wire) {
      wire(index, error, end_offset);
      wire.Since(4, /*last stable*/ end_offset);
      wire.Since(5, start_offset);
      wire.Since(4, /*aborted transactions*/ std::vector<int32_t>());
      wire.Since(11, /*preferred replica*/ int32_t{-1});
      wire(records);
    }
  };
  struct Response {
    Error error{};
    ByTopic<Result> topics;

    void Fields(Wire& wire) {
      wire.Since(1, Fixed(kNoThrottle));
      wire.Since(7, error, /*no session*/ int32_t{0});
      wire(topics);
    }
  };
};

struct ListOffsets {
  static constexpr Api kApi{"ListOffsets", 2, 6, 6};
  static constexpr int64_t kLatest = -1;
  static constexpr int64_t kEarliest = -2;

  struct Partition {
    int32_t index = 0;
    int64_t timestamp = 0;

    void Fields(Wire& wire) {
      wire(index);
      wire.Since(4, Fixed(kNoEpoch));
      wire(timestamp);
      if (wire.version() == 0) wire(/*most offsets*/ int32_t{});
    }
  };
  struct Request {
    ByTopic<Partition> topics;

    void Fields(Wire& wire) {
      wire(/*replica*/ int32_t{});
      wire.Since(2, /*isolation*/ int8_t{});
      wire(topics);
    }
  };

  struct Result {
    int32_t index = 0;
    Error error{};
    int64_t timestamp = -1;
    int64_t offset = -1;

    void Fields(Wire& wire) {
      wire(index, error);
      if (wire.version() == 0)
        wire(std::vector<int64_t>(offset < 0 ? 0 : 1, offset));
      wire.Since(1, timestamp, offset);
      wire.Since(4, Fixed(kNoEpoch));
    }
  };
  struct Response {
    ByTopic<Result> topics;

    void Fields(Wire& wire) {
      wire.Since(2, Fixed(kNoThrottle));
      wire(topics);
    }
  };
};

}  // namespace firmlog::kafka

#endif  // FIRMLOG_SERVER_KAFKA_PROTOCOL_RECORD_MESSAGES_H_
