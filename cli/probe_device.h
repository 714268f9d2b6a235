// A scratch file for `firmlog probe`, and the ways to reach it on its medium.

#ifndef FIRMLOG_CLI_PROBE_DEVICE_H_
#define FIRMLOG_CLI_PROBE_DEVICE_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "pmem/medium.h"

namespace firmlog::cli {

// Reads or durably writes the bytes at an offset. They are whole units of the
// medium, and start on a block in memory. One thread at a time.
using Transfer = std::function<absl::Status(uint64_t, std::span<char>)>;

// The file has no name, so it goes with the process, however that ends. It must
// outlive its transfers.
class ProbeDevice {
 public:
  static constexpr uint64_t kMinBytes = 4 << 20;
  static constexpr std::string_view kRead = "read";

  // The file has `bytes`, rounded down to a multiple of kMinBytes, or as many
  // as could be written in `patience`. `medium` must outlive it.
  static absl::StatusOr<std::unique_ptr<ProbeDevice>> Create(
      pmem::Medium& medium, const std::string& directory, uint64_t bytes,
      std::chrono::nanoseconds patience);

  virtual ~ProbeDevice() = default;

  virtual uint64_t size() const = 0;
  // The ways to write that this machine has. firmlogd's is the first.
  virtual std::vector<std::string_view> Methods() const = 0;
  // `method` is one of those, or kRead.
  virtual absl::StatusOr<Transfer> Open(std::string_view method) = 0;
};

}  // namespace firmlog::cli

#endif  // FIRMLOG_CLI_PROBE_DEVICE_H_
