// A small value that is replaced atomically: the root of a store.

#ifndef FIRMLOG_PMEM_CONTROL_BLOCK_H_
#define FIRMLOG_PMEM_CONTROL_BLOCK_H_

#include <array>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "pmem/bytes.h"
#include "pmem/fam.h"
#include "pmem/file_header.h"
#include "pmem/medium.h"

namespace firmlog::pmem {

// It is failure-atomic memory on a byte-addressable medium, and two checksummed
// blocks on any other. Either medium reads both forms.
//
// Each value is written twice. Otherwise rot could pass for a tear and bring
// back the value before, which names files that have since been reused.
//
// One thread at a time.
class ControlBlock {
 public:
  using Value = std::array<char, 176>;

  // The caller syncs the directory.
  static absl::Status Create(Medium& medium, const std::string& path,
                             const StoreId& store, const Value& value);

  // Writes nothing. What it finds may not be durable until the next Write().
  static absl::StatusOr<ControlBlock> Open(Medium& medium,
                                           const std::string& path,
                                           const StoreId& store);

  const Value& value() const { return current_.value; }

  // Durable when it returns.
  absl::Status Write(const Value& value);

 private:
  struct Copy {
    uint64_t writes = 0;
    Value value{};
    uint32_t reserved = 0;
    uint32_t crc = 0;
  };

  ControlBlock(std::unique_ptr<Region> region, bool use_fam)
      : region_(std::move(region)), use_fam_(use_fam) {}

  static uint32_t CrcOf(const Copy& copy);
  absl::Status ReadCopies();
  absl::Status WriteFam();
  absl::Status WriteBlock(uint64_t offset, std::string_view bytes);

  std::unique_ptr<Region> region_;
  bool use_fam_;
  bool written_ = false;
  Copy current_;
  std::array<uint64_t, FamWords(sizeof(Copy))> fam_{};
  // The block to overwrite first: never the only good copy.
  size_t first_block_ = 0;
};

}  // namespace firmlog::pmem

#endif  // FIRMLOG_PMEM_CONTROL_BLOCK_H_
