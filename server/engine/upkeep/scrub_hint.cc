#include "server/engine/upkeep/scrub_hint.h"

#include <string>

#include "pmem/bytes.h"
#include "pmem/digest.h"

namespace firmlog::engine {
namespace {

std::string HintPath(const ReadableArchive& archive) {
  return archive.segments().owner() + "/scrub";
}

// The hint, then a checksum of it and of the store's id.
std::string Encode(const ReadableArchive& archive, const ScrubHint& hint) {
  const uint32_t seed =
      pmem::Crc32c(0, pmem::BytesOf(archive.catalog().store_id()));
  std::string bytes(pmem::BytesOf(hint));
  bytes += pmem::BytesOf(pmem::Crc32c(seed, bytes));
  return bytes;
}

}  // namespace

std::optional<ScrubHint> ScrubHint::Load(const ReadableArchive& archive) {
  const auto file = archive.segments().medium().OpenFile(HintPath(archive),
                                                         pmem::OpenMode::kRead);
  std::string bytes(sizeof(ScrubHint) + sizeof(uint32_t), '\0');
  if (!file.ok() || !(*file)->Read(0, bytes).ok()) return std::nullopt;
  const auto hint = pmem::Load<ScrubHint>(bytes.data());
  if (Encode(archive, hint) != bytes) return std::nullopt;
  return hint;
}

void ScrubHint::Save(const ReadableArchive& archive) const {
  const std::string path = HintPath(archive);
  const auto file =
      archive.segments().medium().OpenFile(path, pmem::OpenMode::kCreate);
  const absl::Status status =
      file.ok() ? (*file)->Write(0, Encode(archive, *this)) : file.status();
  // It may be another user's, or on a bad sector. The next save starts afresh.
  if (!status.ok() && !absl::IsResourceExhausted(status)) {
    archive.segments().medium().Remove(path).IgnoreError();
  }
}

}  // namespace firmlog::engine
