// Failure-atomic memory (van Renen et al., "Building blocks for persistent
// memory", 2020): a small value updated in place with one barrier.
//
// Each 8-byte word holds 31 bits of the value, the 31 bits before them, and a
// 2-bit version. After a crash, words that are a version ahead are rolled back.

#ifndef FIRMLOG_PMEM_FAM_H_
#define FIRMLOG_PMEM_FAM_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace firmlog::pmem {

constexpr size_t FamWords(size_t value_bytes) {
  return (value_bytes * 8 + 30) / 31;
}

// These work on a copy of the words in DRAM. The caller persists the copy after
// each update, and after a roll-back before it updates. All zeros is a valid
// state, with a value of zeros.

// `words` has FamWords(value.size()) elements.
void FamUpdate(std::span<uint64_t> words, std::string_view value);

// Undoes a torn update, if there is one. False if no tear explains the words.
bool FamRollBack(std::span<uint64_t> words);

void FamRead(std::span<const uint64_t> words, std::span<char> value);

}  // namespace firmlog::pmem

#endif  // FIRMLOG_PMEM_FAM_H_
