// Reads segments' chunks from object storage.

#ifndef FIRMLOG_SERVER_ENGINE_STORE_COLD_STORE_H_
#define FIRMLOG_SERVER_ENGINE_STORE_COLD_STORE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "server/engine/base/doorbell.h"
#include "server/engine/base/options.h"
#include "server/engine/base/passing_cache.h"
#include "server/engine/format/chunk_table.h"

namespace firmlog::engine {

// Whether a read has failed only because its thread may not wait for the
// bucket. It is worth trying again in a moment.
bool IsBeingFetched(const absl::Status& status);

// Thread-safe.
class ColdStore {
 public:
  using Table = std::shared_ptr<const ChunkTable>;
  // kNotFound if the object is missing, and kDataLoss if it is altered there.
  // Any other failure is Reason::kUnavailable.
  using Chunk = absl::StatusOr<std::shared_ptr<const std::string>>;

  explicit ColdStore(TierOptions options) : options_(std::move(options)) {}

  // For an object that was put at `endpoint`. It lives as long as this.
  absl::StatusOr<ObjectStore*> Client(const std::string& endpoint);

  // `stub` is a stub's. With `ahead`, some of the next chunks come too. If the
  // thread's LongWaits refuse, the chunk is left to FetchWanted().
  Chunk Get(const Table& stub, size_t index, bool ahead);

  // The whole of a stub's object, which it has checked. It fails as a Chunk
  // does, and may wait on any thread.
  absl::StatusOr<std::string> GetObject(const ChunkTable& stub);

  // For a thread that waits on `doorbell()`. False if no chunk is wanted.
  bool FetchWanted();
  Doorbell& doorbell() { return doorbell_; }

  // Ends all calls to the bucket, for good.
  void Cancel();
  void Expire() { chunks_.Expire(); }

  uint64_t fetched_bytes() const { return fetched_bytes_.load(); }
  // Whether a fetch has failed since the last call.
  bool TakeFailure() { return failed_.exchange(false); }

 private:
  struct Want {
    Table stub;
    size_t index = 0;
    bool ahead = false;
  };

  absl::StatusOr<std::string> GetRange(const ChunkTable& stub, uint64_t place,
                                       size_t size);
  Chunk Fetch(const Want& want);

  const TierOptions options_;
  PassingCache<Chunk> chunks_{size_t{64} << 20};
  Doorbell doorbell_;
  std::atomic<uint64_t> fetched_bytes_{0};
  std::atomic<bool> failed_{false};

  std::mutex mutex_;  // Guards the rest.
  std::map<std::string, std::unique_ptr<ObjectStore>> clients_;
  bool cancelled_ = false;
  std::deque<Want> wanted_;
  absl::flat_hash_set<std::string> underway_;  // Wanted, or being fetched.
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_STORE_COLD_STORE_H_
