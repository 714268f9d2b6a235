// Notices that an open region's file was deleted, replaced or resized, which
// writes through its descriptor or mapping do not. Private to pmem/.

#ifndef FIRMLOG_PMEM_REGION_WATCH_H_
#define FIRMLOG_PMEM_REGION_WATCH_H_

#include <sys/stat.h>

#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"

namespace firmlog::pmem {

// Thread-safe. It must outlive its tickets.
class RegionWatch {
 public:
  // The file is watched for as long as this lives.
  using Ticket = std::shared_ptr<const void>;

  absl::StatusOr<Ticket> Add(int fd, const std::string& path);
  // See Medium::CheckRegions().
  absl::Status Check() const;

 private:
  struct Watched {
    std::string path;
    struct stat opened;
  };

  mutable std::mutex mutex_;
  std::list<Watched> files_;
};

}  // namespace firmlog::pmem

#endif  // FIRMLOG_PMEM_REGION_WATCH_H_
