// What the tests of pmem/ share.

#ifndef FIRMLOG_TESTS_PMEM_HARNESS_H_
#define FIRMLOG_TESTS_PMEM_HARNESS_H_

#include <cstdint>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <string_view>

#include "gtest/gtest.h"
#include "pmem/file_header.h"
#include "pmem/simulated_medium.h"
#include "tests/support/status_macros.h"

namespace firmlog::pmem {

using test::Must;
using Operation = SimulatedMedium::Operation;
using Verdict = SimulatedMedium::Verdict;

inline constexpr StoreId kTestStore = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
inline constexpr char kTestDirectory[] = "/store";

// A failure ends the test with its message.
inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

template <typename Result>
testing::AssertionResult Fails(const Result& result, absl::StatusCode code,
                               std::string_view text = "") {
  const absl::Status& status = test::StatusOf(result);
  if (status.code() == code &&
      std::string(status.message()).find(text) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << status.ToString();
}

inline std::string RandomBytes(std::mt19937_64& random, size_t size) {
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

// With kTestDirectory in it.
inline std::unique_ptr<SimulatedMedium> NewSimulation(size_t unit_bytes,
                                                      uint64_t seed) {
  auto medium = std::make_unique<SimulatedMedium>(unit_bytes, seed);
  Must(medium->CreateDirectory(kTestDirectory));
  return medium;
}

inline void SyncNames(Medium& medium) {
  Must(Must(medium.OpenDirectory(kTestDirectory, false))->Sync());
}

inline void PutDurableFile(Medium& medium, const std::string& path,
                           std::string_view contents) {
  const auto file = Must(medium.OpenFile(path, OpenMode::kCreate));
  Must(file->Write(0, contents));
  Must(file->Sync());
  Must(Must(medium.OpenDirectory(path.substr(0, path.rfind('/')), false))
           ->Sync());
}

// The same files on the other kind of medium, as an operator would copy them.
inline std::unique_ptr<SimulatedMedium> MoveToOtherMedium(SimulatedMedium& from,
                                                          uint64_t seed) {
  auto to = NewSimulation(
      from.traits().byte_addressable() ? kBlockBytes : kLineBytes, seed);
  for (const std::string& name : Must(from.List(kTestDirectory))) {
    const std::string path = kTestDirectory + ("/" + name);
    PutDurableFile(*to, path, from.Contents(path));
  }
  return to;
}

// Lets `count` operations other than reads through, and crashes in the next.
inline void CrashAfter(SimulatedMedium& medium, int count) {
  medium.SetHook([count](Operation operation, const std::string&) mutable {
    const bool crash = operation != Operation::kRead && count-- == 0;
    return crash ? Verdict::kCrash : Verdict::kProceed;
  });
}

inline void FlipBit(SimulatedMedium& medium, const std::string& path,
                    size_t bit) {
  std::string contents = medium.Contents(path);
  contents[bit / 8] ^= 1 << (bit % 8);
  medium.SetContents(path, std::move(contents));
}

// A suite that runs once for each unit size.
using UnitTestCase = testing::TestWithParam<size_t>;
inline auto BothUnits() { return testing::Values(kLineBytes, kBlockBytes); }
inline std::string UnitName(const testing::TestParamInfo<size_t>& info) {
  return info.param == kLineBytes ? "Lines" : "Blocks";
}

}  // namespace firmlog::pmem

#endif  // FIRMLOG_TESTS_PMEM_HARNESS_H_
