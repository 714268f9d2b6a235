// The store that inputs are put into, and what it is put through afterwards.

#ifndef FIRMLOG_TESTS_FUZZ_SAMPLE_STORE_H_
#define FIRMLOG_TESTS_FUZZ_SAMPLE_STORE_H_

#include <string>
#include <string_view>
#include <vector>

#include "pmem/file_header.h"
#include "server/engine/snapshot/snapshot.h"
#include "server/engine/store/store_files.h"
#include "tests/engine/loose_store.h"

namespace firmlog::fuzz {

// Bounds what a claim of a huge file can cost.
inline constexpr uint64_t kFreeBytes = 4 << 20;

struct Sample {
  // After a power loss, with nothing in the journal past the checkpoint.
  test::Image image;
  pmem::StoreId id{};
  engine::Control control;
  // Entries of every kind, which would follow on from that.
  std::vector<std::string> payloads;
  // Of the log "keyed", whose records are in one file.
  std::string archive_path;
  uint64_t archive_salt = 0;
};

const Sample& TheSample();

// Each chunk as a part, of its kind and its body.
std::vector<std::string> ChunksOf(engine::Snapshot& snapshot);
// Seals such parts, and makes `store` of them. False if they are refused.
bool Install(std::string_view chunks, const engine::Holdings& held,
             test::LooseStore& store);

// Seals, compresses and tiers, as far as its options say.
void Tend(test::LooseStore& store);

// Reads and changes an open store in every way. What can be read must be the
// same after a power loss.
void Exercise(test::LooseStore& store);

// The same for a store that may refuse to open, which must change nothing.
// Returns whether it opened, and all of it could be read.
bool OpenAndExercise(test::LooseStore& store);

}  // namespace firmlog::fuzz

#endif  // FIRMLOG_TESTS_FUZZ_SAMPLE_STORE_H_
