// All that the engine needs of object storage.

#ifndef FIRMLOG_SERVER_ENGINE_BASE_OBJECT_STORE_H_
#define FIRMLOG_SERVER_ENGINE_BASE_OBJECT_STORE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace firmlog::engine {

// An object's name is its whole URL, "s3://BUCKET/KEY". Thread-safe. Each call
// blocks for a bounded time, its retries included.
//
// kNotFound means that the bucket itself said that it has no such key, and
// nothing else: the engine takes it for a loss. Any other failure may pass.
class ObjectStore {
 public:
  struct Page {
    std::vector<std::string> names;  // In order of their bytes.
    bool has_more = false;
  };

  virtual ~ObjectStore() = default;

  // The object appears whole or not at all, perhaps even after a failure.
  virtual absl::Status Put(std::string_view name, std::string_view bytes) = 0;
  // The same, within the service. kNotFound is about `from`.
  virtual absl::Status Copy(std::string_view from, std::string_view to) = 0;
  // Fewer than `size` bytes, which is not 0, only where the object ends: none
  // if that is before `offset`.
  virtual absl::StatusOr<std::string> Get(std::string_view name,
                                          uint64_t offset, size_t size) = 0;
  // An absent object is no failure.
  virtual absl::Status Delete(std::string_view name) = 0;
  // The first of those that start with `prefix` and sort behind `after`, which
  // is a name or empty. A page that has more is not empty.
  virtual absl::StatusOr<Page> List(std::string_view prefix,
                                    std::string_view after) = 0;

  // Soon ends the calls under way, and all later ones, with kCancelled.
  virtual void Cancel() = 0;
};

// Gives a new client of the service at `endpoint`, without calling it. An empty
// one is Amazon's.
using ObjectStoreFactory =
    std::function<absl::StatusOr<std::unique_ptr<ObjectStore>>(
        const std::string& endpoint)>;

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_BASE_OBJECT_STORE_H_
