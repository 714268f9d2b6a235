// A golden store's compressed segments, its stub and object, and its lineage.

#ifndef FIRMLOG_TESTS_PROMISES_GOLDEN_HISTORY_H_
#define FIRMLOG_TESTS_PROMISES_GOLDEN_HISTORY_H_

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "server/engine/format/object_names.h"
#include "server/tools/offline_store.h"
#include "tests/engine/model.h"
#include "tests/promises/golden_store.h"

namespace firmlog::test {

class GoldenHistory : public GoldenStore {
 protected:
  static constexpr engine::LineageEntry kSavedLineage{0x1111, 5};
  static constexpr engine::LineageEntry kReplayedLineage{0x2223, 6};

  // In a new store, which it leaves closed. Logs that are made later stay
  // plain.
  void MakeHistory(const std::string& bucket_directory) {
    const engine::Options plain = options_;
    options_.compress = true;
    options_.seal_rules = {{std::chrono::seconds(1)}};
    options_.tier = bucket_.Options();
    bucket_.objects.clear();
    Open(/*as_member=*/false);
    MakeSealedLog("tiered", /*index_keys=*/true);
    while (core_->tier()->Step()) {
    }
    MakeSealedLog("compressed", /*index_keys=*/true);
    MakeSealedLog("compressed.unindexed", /*index_keys=*/false);
    engine_.reset();
    options_ = plain;
    for (const auto& [name, bytes] : bucket_.objects) {
      const std::filesystem::path path =
          bucket_directory + "/" + name.substr(kScheme.size());
      std::filesystem::create_directories(path.parent_path());
      std::ofstream(path) << bytes;
    }
  }

  void LoadBucket(const std::string& directory) {
    bucket_.objects.clear();
    for (const auto& file :
         std::filesystem::recursive_directory_iterator(directory)) {
      if (!file.is_regular_file()) continue;
      const std::string name = file.path().lexically_relative(directory);
      bucket_.objects[std::string(kScheme) + name] = ContentsOf(file.path());
    }
  }

  void CheckHistory() {
    const std::vector<std::string> records = EveryKindOfRecord();
    for (const std::string log :
         {"tiered", "compressed", "compressed.unindexed"}) {
      SCOPED_TRACE(log);
      const engine::Copies copies = FirstExtent(log).copies;
      EXPECT_FALSE(copies.plain);
      EXPECT_EQ(copies.is_local(), log != "tiered");
      for (size_t i = 0; i < records.size(); ++i)
        EXPECT_EQ(Must(ReadOne(log, i + 2)), records[i]);
    }
    // Deleting and adopting go by the names.
    const engine::SegmentId id = FirstExtent("tiered").segment;
    const auto stub =
        Must(core_->archive().segments().TableOf(id, engine::Form::kStub));
    ASSERT_NE(stub, nullptr);
    EXPECT_GT(stub->chunk_count(), 1);
    // It was uploaded before a restore gave the log a new id.
    const LogInfo log = Must(engine_->DescribeLog("tiered").Wait());
    EXPECT_EQ(stub->object,
              engine::NameOfObject(
                  engine::HomeIn(stub->object), log.previous_id, *stub,
                  engine::ObjectHash(bucket_.objects.at(stub->object))));
  }

  void WriteLineage(const engine::LineageEntry& lineage) {
    ASSERT_OK(engine::Pending<absl::Status>(
                  *core_, engine::Priority::kChange,
                  [&lineage](auto& turn) { return turn.Write(lineage); })
                  .Wait());
  }
  // The bytes of the checkpoint's. The store must be closed.
  std::string SavedLineage() {
    const auto store = Must(tools::OfflineStore::FromCheckpoint(
        *medium_, Must(engine::StoreFiles::OpenDataDir(*medium_, options_)), {},
        {}));
    return std::string(pmem::BytesOf(store->state().lineage()));
  }

 private:
  static constexpr std::string_view kScheme = "s3://";

  static std::vector<std::string> EveryKindOfRecord() {
    std::vector<std::string> records = {WithHeaders(), WithNulls()};
    for (const PlainRecord& record : std::vector<PlainRecord>{
             {"", ""},
             {"", "two\nlines\n"},
             {"a", std::string(20'000, 'x')},
             {KnownKeys().back(), "long", kStart + 9 * kHour},
             {"", "early", -1},
             {"a", std::string("\0\xff", 2)}}) {
      records.emplace_back(OwnedAppend("", AppendOp{{record}}).records);
    }
    return records;
  }

  // Its first record is trimmed before it is sealed.
  void MakeSealedLog(const std::string& name, bool index_keys) {
    ASSERT_OK(engine_->CreateLog(name, {.index_keys = index_keys}).Wait());
    Append(name, {{{"a", "trimmed"}}});
    const std::vector<std::string> records = EveryKindOfRecord();
    // Two of them share a time.
    Append(name, {}, records[0] + records[1]);
    for (size_t i = 2; i < records.size(); ++i) Append(name, {}, records[i]);
    ASSERT_OK(engine_->Trim(name, 2, 0));
    SealAll();
  }
};

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_PROMISES_GOLDEN_HISTORY_H_
