// A group of three under a seeded storm of faults.

#ifndef FIRMLOG_TESTS_REPLICATION_GROUP_SIMULATION_H_
#define FIRMLOG_TESTS_REPLICATION_GROUP_SIMULATION_H_

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/status.h"

namespace firmlog::test {

// A rule that the simulation takes away from the protocol, by falsifying what
// the protocol is told.
enum class Rule : uint8_t {
  kNone,
  kFencing,
  kTruncation,
  kShrinkFirst,
  // A candidate leads at once. Each has only the one kind of fault.
  kComparisonAfterDiskFault,
  kComparisonAfterEtcdFault
};

// How often each thing happened.
using GroupCounts = std::map<std::string, uint64_t>;

// kInternal or kDataLoss if safety was broken, and kDeadlineExceeded if the
// group did not recover once the faults had ended.
absl::Status SimulateGroup(uint64_t seed, Rule left_out, GroupCounts& counts);

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_REPLICATION_GROUP_SIMULATION_H_
