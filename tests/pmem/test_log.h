// A PopLog in one region of a simulated medium.

#ifndef FIRMLOG_TESTS_PMEM_TEST_LOG_H_
#define FIRMLOG_TESTS_PMEM_TEST_LOG_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pmem/poplog_reader.h"
#include "pmem/poplog_writer.h"
#include "tests/pmem/harness.h"

namespace firmlog::pmem {

struct TestLog {
  static constexpr char kPath[] = "/store/log";
  static constexpr size_t kWindowBytes = 16 << 10;
  static constexpr uint64_t kSalt = 0x5a17;
  static constexpr uint64_t kEpoch = 3;

  explicit TestLog(size_t unit_bytes, size_t region_bytes = 64 << 10,
                   uint64_t seed = 1)
      : medium(NewSimulation(unit_bytes, seed)),
        writer({.unit_bytes = unit_bytes,
                .window_bytes = kWindowBytes,
                .buffer_bytes = WholePages(kWindowBytes),
                .salt = kSalt,
                .epoch = kEpoch},
               Must(Mapping::Mirrored(WholePages(kWindowBytes)))) {
    PutDurableFile(*medium, kPath, std::string(region_bytes, '\0'));
    region = Must(medium->OpenRegion(kPath));
    writer.MoveTo(*region, 0, 0);
  }

  uint64_t Append(std::string_view payload) {
    return writer.Append(payload.size(),
                         [payload](char* to) { StoreBytes(payload, to); });
  }

  absl::Status Commit() {
    const Group group = writer.CloseGroup();
    FIRMLOG_RETURN_IF_ERROR(group.Persist());
    writer.MarkDurable(group);
    return absl::OkStatus();
  }

  void LosePower() {
    medium->SetHook(nullptr);
    region.reset();
    medium->RestartAfterPowerLoss();
    region = Must(medium->OpenRegion(kPath));
  }

  // Whether there is an intact entry at `offset`, whatever its sequence.
  bool HasEntryAt(uint64_t offset, uint64_t base_position = 0) {
    reader.MoveTo(*region, base_position);
    return Must(reader.EntryAt(offset, 0, UINT64_MAX)).has_value();
  }

  // The payloads up to the first entry that is not there.
  std::vector<std::string> ReadAll() {
    reader.MoveTo(*region, 0);
    std::vector<std::string> payloads;
    for (uint64_t offset = 0, next = 1;; ++next) {
      std::optional<Entry> entry = Must(reader.EntryAt(offset, next, next));
      if (!entry) {
        offset = AlignUp(offset, medium->traits().unit_bytes);
        entry = Must(reader.EntryAt(offset, next, next));
      }
      if (!entry) return payloads;
      payloads.emplace_back(entry->payload);
      offset += entry->padded_bytes();
    }
  }

  std::unique_ptr<SimulatedMedium> medium;
  std::unique_ptr<Region> region;
  PopLogReader reader{kWindowBytes, kSalt};
  PopLogWriter writer;
};

}  // namespace firmlog::pmem

#endif  // FIRMLOG_TESTS_PMEM_TEST_LOG_H_
