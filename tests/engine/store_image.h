// The files of a simulated medium, as a value.

#ifndef FIRMLOG_TESTS_ENGINE_STORE_IMAGE_H_
#define FIRMLOG_TESTS_ENGINE_STORE_IMAGE_H_

#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "pmem/check.h"
#include "pmem/simulated_medium.h"

namespace firmlog::test {

// Contents by path, of the store in /data and of the backup in /backup.
using Image = std::map<std::string, std::string>;

inline Image ImageOf(pmem::SimulatedMedium& medium) {
  Image image;
  for (const char* directory : {"/data", "/data/journal", "/data/archive",
                                "/backup", "/backup/archive"}) {
    const auto names = medium.List(directory);
    if (!names.ok()) continue;
    for (const std::string& name : *names) {
      const std::string path = absl::StrCat(directory, "/", name);
      image[path] = medium.Contents(path);
    }
  }
  return image;
}

// Replaces those files, durably.
inline void PutImage(pmem::SimulatedMedium& medium, const Image& image) {
  const auto parent = [](const std::string& path) {
    return path.substr(0, path.rfind('/'));
  };
  const auto sync = [&](const std::string& path) {
    FIRMLOG_CHECK((*medium.OpenDirectory(parent(path), false))->Sync().ok());
  };
  for (const auto& [path, contents] : ImageOf(medium)) {
    FIRMLOG_CHECK(medium.Remove(path).ok());
    sync(path);
  }
  for (const auto& [path, contents] : image) {
    FIRMLOG_CHECK(medium.CreateDirectory(parent(path)).ok());
    FIRMLOG_CHECK(medium.OpenFile(path, pmem::OpenMode::kCreate).ok());
    medium.SetContents(path, contents);
    sync(path);
  }
}

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_ENGINE_STORE_IMAGE_H_
