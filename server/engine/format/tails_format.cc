#include "server/engine/format/tails_format.h"

#include <algorithm>
#include <cstddef>

#include "pmem/bytes.h"
#include "pmem/digest.h"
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
  file.reserve(at);
  for (const StoredTail& tail : tails) file += tail.bytes;
  return file;
}

std::vector<StoredTail> DecodeTails(const pmem::StoreId& store,
                                    std::string_view file) {
  std::vector<StoredTail> tails;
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
  return tails;
}

}  // namespace firmlog::engine
