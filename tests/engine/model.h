// What a store should do, written as plainly as possible and kept in memory.

#ifndef FIRMLOG_TESTS_ENGINE_MODEL_H_
#define FIRMLOG_TESTS_ENGINE_MODEL_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tests/engine/operation.h"

namespace firmlog::test {

// Answers are text, in the form that tests/engine/driver.h gives the engine's.
class Model {
 public:
  struct Record : PlainRecord {
    int64_t time = 0;
  };
  struct Batch {
    uint64_t sequence = 0;
    uint64_t first_lsn = 0;
    uint64_t count = 0;
  };
  struct Cursor {
    uint64_t next_lsn = 0;
    bool holds = false;
    uint64_t owner = 0;
    std::string note;
  };
  struct Log {
    uint64_t id = 0;
    LogSettings settings;
    uint64_t first_lsn = 1;
    uint64_t fence_token = 0;
    uint64_t forgotten_below = 0;  // When it last stopped forgetting keys.
    std::vector<Record> records;   // From LSN 1: trimmed ones too.
    std::map<std::string, std::vector<Batch>> producers;
    std::map<std::string, Cursor> cursors;
    std::string note;
    // Those of kWrappingProducer are of this epoch, and have its own numbers.
    uint16_t epoch = 0;

    uint64_t next_lsn() const { return records.size() + 1; }
    uint64_t NextSequence(const std::string& producer) const;
    uint64_t LastLsnOf(const std::string& key) const;
    std::vector<PlainRecord> RecordsOf(const Batch& batch) const;
  };

  std::string Apply(const Operation& operation, int64_t now);
  // Everything that a client could find out, and then DumpClients().
  std::string Dump() const;

  const std::map<std::string, Log>& logs() const { return logs_; }

 private:
  struct Stored {
    std::string content;
    std::string places;
  };
  struct Client {
    uint64_t last_number = 0;
    uint64_t floor = 0;
    std::map<uint64_t, Stored> stored;
  };

  std::string ApplyBatch(const CommitOp& commit, const Numbering& numbering,
                         int64_t now);
  // "stored" if it would be, and otherwise its answer.
  std::string Judge(const CommitOp& commit, bool is_open, int64_t now);

  std::map<uint64_t, Client> clients_;
  std::map<std::string, Log> logs_;
  uint64_t last_log_id_ = 0;
  uint64_t last_fence_token_ = 0;
};

inline constexpr uint64_t kKnownClients = 3;
inline constexpr char kWrappingProducer[] = "wrapping";
inline constexpr uint64_t kSequenceWrap = uint64_t{1} << 31;

// The keys and producers that a dump looks for.
const std::vector<std::string>& KnownKeys();
const std::vector<std::string>& KnownProducers();

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_ENGINE_MODEL_H_
