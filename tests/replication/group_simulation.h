// A group of three real engines under a seeded storm of faults.
//
// Messages are lost, late and repeated, and swaps time out yet land. Members
// are cut off one way or both, paused, stopped and crashed, and race to found
// the group. Disks fill and hang. One at a time, a member is wiped, loses its
// last entry or block, or goes back to an old copy. etcd is full, slow, empty,
// another cluster, or restored. One member reads only level 1 until it is
// upgraded, and some groups have a minimum of one.
//
// On some seeds members compress and seal by age, each by its own settings, and
// on most of those they share a bucket, whose calls fail, lie and take time. No
// object may go before its records are trimmed, and none may stay for ever.
//
// No two members may commit different entries at one position. Once the faults
// end, all three must come back into sync; or, after a restore of etcd, one
// must say why not, and starting over must work.

#ifndef FIRMLOG_TESTS_REPLICATION_GROUP_SIMULATION_H_
#define FIRMLOG_TESTS_REPLICATION_GROUP_SIMULATION_H_

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/status.h"
#include "tests/engine/simulated_workers.h"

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
// With `workers`, their queues must come to an end too.
absl::Status SimulateGroup(uint64_t seed, Rule left_out, GroupCounts& counts,
                           SimulatedWorkers* workers = nullptr);

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_REPLICATION_GROUP_SIMULATION_H_
