// Random numbers for ids and salts.

#ifndef FIRMLOG_SERVER_ENGINE_BASE_ENTROPY_H_
#define FIRMLOG_SERVER_ENGINE_BASE_ENTROPY_H_

#include <cstdint>
#include <optional>
#include <random>

#include "pmem/file_header.h"

namespace firmlog::engine {

// Repeatable with a seed, and else unpredictable.
class Entropy {
 public:
  explicit Entropy(std::optional<uint64_t> seed) {
    if (seed.has_value()) seeded_.emplace(*seed);
  }

  uint64_t Next() {
    if (seeded_.has_value()) return (*seeded_)();
    std::random_device device;
    return uint64_t{device()} << 32 | device();
  }

  pmem::StoreId NextStoreId() {
    pmem::StoreId id;
    for (uint8_t& byte : id) byte = Next();
    id[6] = (id[6] & 0x0f) | 0x40;  // A version 4 UUID.
    id[8] = (id[8] & 0x3f) | 0x80;
    return id;
  }

 private:
  std::optional<std::mt19937_64> seeded_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_BASE_ENTROPY_H_
