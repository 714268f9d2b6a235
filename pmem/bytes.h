// Moving plain structs to and from bytes, and memory that a device can use.

#ifndef FIRMLOG_PMEM_BYTES_H_
#define FIRMLOG_PMEM_BYTES_H_

#include <bit>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>

#include "pmem/check.h"
#include "pmem/medium.h"

namespace firmlog::pmem {

static_assert(std::endian::native == std::endian::little,
              "structs are stored as they lie in memory");

// A type with no padding, so that every stored byte has a defined value.
template <typename T>
concept Storable = std::is_trivially_copyable_v<T> &&
                   std::has_unique_object_representations_v<T>;

template <Storable T>
T Load(const char* from) {
  T value;
  std::memcpy(&value, from, sizeof(value));
  return value;
}

// Returns the end of what it stored.
template <Storable T>
char* Store(const T& value, char* to) {
  std::memcpy(to, &value, sizeof(value));
  return to + sizeof(value);
}

inline char* StoreBytes(std::string_view bytes, char* to) {
  if (!bytes.empty()) std::memcpy(to, bytes.data(), bytes.size());
  return to + bytes.size();
}

template <Storable T>
std::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

// Whole blocks of memory at a block-aligned address. They start undefined.
class BlockBuffer {
 public:
  explicit BlockBuffer(size_t size)
      : size_(AlignUp(size, kBlockBytes)),
        data_(static_cast<char*>(std::aligned_alloc(kBlockBytes, size_))) {
    FIRMLOG_CHECK(data_ != nullptr);
  }

  char* data() const { return data_.get(); }
  size_t size() const { return size_; }
  std::span<char> span() const { return {data(), size_}; }
  std::string_view view() const { return {data(), size_}; }
  void Clear() const { std::memset(data(), 0, size_); }

 private:
  struct Free {
    void operator()(char* data) const { std::free(data); }
  };

  size_t size_;
  std::unique_ptr<char, Free> data_;
};

}  // namespace firmlog::pmem

#endif  // FIRMLOG_PMEM_BYTES_H_
