// The stored form of journal entries. The golden stores pin it too.

#include <set>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "server/engine/format/entry_format.h"

namespace firmlog::engine {
namespace {

TEST(EntryTest, EveryKindComesBackAndNoPartOfOneDoes) {
  const StoredSettings settings{.max_age_seconds = 5, .index_keys = 1};
  ProgressBuilder progress;
  progress.Finish(3);
  progress.Note({{.lsn = 4}, "why"});
  const std::vector<Entry> entries = {
      AppendEntry{{.producer_size = 1, .log_id = 1}, 2, "p"},
      CreateLogEntry{1, "", settings, 2},
      UpdateLogEntry{1, settings},
      DeleteLogEntry{1, true},
      FenceEntry{1, 2},
      TrimEntry{1, {2, 3}},
      SetCursorEntry{1, "", 2, true, 3},
      DeleteCursorEntry{1},
      DeleteProducerEntry{1},
      ExpireProducersEntry{1},
      RedateEntry{1, 2},
      LineageEntry{3, 4},
      AtomicEntry{.fields = {.checksum = 1, .stamp = {{{2, 3}}, 5, 4}},
                  .appends = {{{.log_id = 1}}, {{.log_id = 2}}},
                  .cursors = {{1, "c", 2}},
                  .progress = progress.entry()},
      ForgetClientsEntry{},
      SetQueueEntry{{.log_id = 1, .id = 2}, "q"},
      DeleteQueueEntry{1}};
  std::set<size_t> kinds;
  for (const Entry& entry : entries) {
    const std::string payload = EncodeEntry(entry);
    EXPECT_EQ(payload[0], entry.index() + 1);
    // What follows the fixed part is its name, or its records.
    const bool is_sized = std::holds_alternative<AtomicEntry>(entry);
    EXPECT_NE(DecodeEntry(payload + "more").has_value(), is_sized);
    const std::string longer = is_sized ? payload : payload + "more";
    const Entry decoded = DecodeEntry(longer).value();
    EXPECT_EQ(decoded.index(), entry.index());
    EXPECT_TRUE(EncodeEntry(decoded).starts_with(payload));
    for (size_t size = 0; size < payload.size(); ++size) {
      EXPECT_FALSE(DecodeEntry(payload.substr(0, size)).has_value());
    }
    kinds.insert(entry.index());
  }
  EXPECT_EQ(kinds.size(), std::variant_size_v<Entry>);
}

TEST(EntryTest, AnUnknownKindIsNoEntry) {
  for (const size_t type : {size_t{0}, std::variant_size_v<Entry> + 1,
                            std::variant_size_v<Entry> + 2}) {
    const ChangeFields fields{.type = static_cast<EntryType>(type)};
    EXPECT_FALSE(DecodeEntry(pmem::BytesOf(fields)).has_value());
  }
}

}  // namespace
}  // namespace firmlog::engine
