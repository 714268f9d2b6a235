// What the filesystem under a directory promises. Private to pmem/.

#ifndef FIRMLOG_PMEM_FILESYSTEM_H_
#define FIRMLOG_PMEM_FILESYSTEM_H_

#include <cstdint>
#include <filesystem>
#include <string>

namespace firmlog::pmem {

// `directory`, or else the nearest of its parents that exists.
std::filesystem::path NearestExisting(const std::string& directory);

struct Filesystem {
  // The one that `directory` is, or would be, on.
  static Filesystem Of(const std::string& directory);

  // Whether it is known to be of this host alone.
  bool is_local() const;
  // Why a power cut may take what has been synced, as the end of a sentence
  // about it. Empty if there is no such doubt.
  std::string Doubt() const;

  uint32_t magic = 0;  // From statfs().
  // From the table of mounts, and empty without /proc.
  std::string type;
  std::string options;
};

}  // namespace firmlog::pmem

#endif  // FIRMLOG_PMEM_FILESYSTEM_H_
