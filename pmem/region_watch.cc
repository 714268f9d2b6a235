#include "pmem/region_watch.h"

#include <cerrno>

#include "pmem/posix.h"

namespace firmlog::pmem {

absl::StatusOr<RegionWatch::Ticket> RegionWatch::Add(int fd,
                                                     const std::string& path) {
  struct stat opened{};
  if (fstat(fd, &opened) != 0) return ErrnoError("examine", path);
  std::unique_lock lock(mutex_);
  const auto place = files_.insert(files_.end(), {path, opened});
  lock.unlock();
  return Ticket(&*place, [this, place](const void*) {
    const std::lock_guard erasing(mutex_);
    files_.erase(place);
  });
}

absl::Status RegionWatch::Check() const {
  // Held throughout, or a file might be closed and rightly removed meanwhile.
  const std::lock_guard lock(mutex_);
  for (const auto& [path, opened] : files_) {
    const char* fate = nullptr;
    if (struct stat now{}; stat(path.c_str(), &now) != 0) {
      if (errno == ENOENT || errno == ENOTDIR) fate = "deleted or moved";
    } else if (!IsSameFile(now, opened)) {
      fate = "replaced";
    } else if (now.st_size != opened.st_size) {
      fate = "resized";
    }
    if (fate != nullptr) {
      return absl::DataLossError(path + " was " + fate + " while in use");
    }
  }
  return absl::OkStatus();
}

}  // namespace firmlog::pmem
