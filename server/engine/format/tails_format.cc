#include "server/engine/format/tails_format.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "pmem/bytes.h"
#include "pmem/digest.h"
#include "pmem/medium.h"
#include "server/engine/format/levels.h"

namespace firmlog::engine {
namespace {

uint32_t TailCrc(const pmem::StoreId& store, const TailFields& fields,
                 std::string_view bytes) {
  const uint32_t crc =
      pmem::Crc32c(pmem::Crc32c(0, pmem::BytesOf(store)),
                   pmem::BytesOf(fields).substr(0, offsetof(TailFields, crc)));
  return pmem::Crc32c(crc, bytes);
}

void DecodeCopy(const pmem::StoreId& store, std::string_view file,
                std::vector<StoredTail>& tails) {
  // The fields end where the bytes begin. A count could itself be damaged.
  uint64_t end = file.size();
  for (uint64_t next = sizeof(pmem::FileHeader);
       next + sizeof(TailFields) <= end; next += sizeof(TailFields)) {
    const auto fields = pmem::Load<TailFields>(&file[next]);
    if (fields.at > file.size() || fields.size > file.size() - fields.at) {
      continue;
    }
    const std::string_view bytes = file.substr(fields.at, fields.size);
    if (bytes.empty() || fields.crc != TailCrc(store, fields, bytes)) continue;
    end = std::min(end, fields.at);
    tails.push_back({fields.log_id, fields.first, fields.place, bytes});
  }
}

}  // namespace

std::string EncodeTails(const pmem::StoreId& store,
                        std::span<const StoredTail> tails) {
  std::string file(
      pmem::BytesOf(pmem::MakeFileHeader(TailsLabel(store), kTailsLevel)));
  uint64_t at = file.size() + tails.size() * sizeof(TailFields);
  for (const StoredTail& tail : tails) {
    TailFields fields{tail.log_id, tail.first, tail.place, at,
                      static_cast<uint32_t>(tail.bytes.size())};
    fields.crc = TailCrc(store, fields, tail.bytes);
    file += pmem::BytesOf(fields);
    at += fields.size;
  }
  const size_t copy_bytes = pmem::AlignUp(at, pmem::kBlockBytes);
  file.reserve(2 * copy_bytes);
  for (const StoredTail& tail : tails) file += tail.bytes;
  file.resize(copy_bytes);
  file += file;
  return file;
}

std::vector<StoredTail> DecodeTails(const pmem::StoreId& store,
                                    std::string_view file) {
  std::vector<StoredTail> tails;
  // A file that is cut short may have more than half of the first.
  DecodeCopy(store, file, tails);
  DecodeCopy(store, file.substr(file.size() / 2), tails);
  const auto segment = [](const StoredTail& tail) {
    return std::pair(tail.log_id, tail.first.offset);
  };
  std::ranges::sort(tails, {}, segment);
  tails.erase(std::ranges::unique(tails, {}, segment).begin(), tails.end());
  return tails;
}

}  // namespace firmlog::engine
