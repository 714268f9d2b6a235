// The log writers of van Renen et al., section 3.3, with ordinary stores and
// CLWB. Each borrows zeroed memory that has room for what is appended. Payloads
// are whole words. Recover() is for a new object over a used log.

#ifndef FIRMLOG_BENCH_PAPERS_LOGS_H_
#define FIRMLOG_BENCH_PAPERS_LOGS_H_

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bench/papers/cpu.h"
#include "pmem/bytes.h"

namespace firmlog::bench {

// An entry starts with two words: its payload's size, and its LSN.
class LogBase {
 public:
  // With `padded`, no line is persisted twice.
  LogBase(std::span<char> memory, bool padded)
      : memory_(memory), alignment_(padded ? kLineBytes : 8) {}

 protected:
  static constexpr size_t kHeaderBytes = 16;

  char* At(size_t offset) const { return memory_.data() + offset; }
  uint64_t Word(size_t offset) const {
    return pmem::Load<uint64_t>(At(offset));
  }
  size_t Pad(size_t offset) const { return pmem::AlignUp(offset, alignment_); }

  // Stores the next entry at the tail, and returns its size.
  size_t Put(uint64_t first_word, std::string_view payload) {
    pmem::StoreBytes(payload,
                     pmem::Store(++lsn_, pmem::Store(first_word, At(tail_))));
    return kHeaderBytes + payload.size();
  }

  size_t tail_ = 0;
  uint64_t lsn_ = 0;

 private:
  std::span<char> memory_;
  size_t alignment_;
};

// The entry, and then a footer that repeats its LSN.
class ClassicLog : public LogBase {
 public:
  using LogBase::LogBase;

  template <typename Cpu>
  void Append(Cpu& cpu, std::string_view payload) {
    const size_t size = Put(payload.size(), payload);
    Persist(cpu, At(tail_), size);
    const size_t footer = Pad(tail_ + size);
    pmem::Store(lsn_, At(footer));
    Persist(cpu, At(footer), 8);
    tail_ = Pad(footer + 8);
  }

  std::vector<std::string> Recover() {
    for (std::vector<std::string> payloads;; ++lsn_) {
      const size_t size = Word(tail_);
      const size_t footer = Pad(tail_ + kHeaderBytes + size);
      if (Word(tail_ + 8) != lsn_ + 1 || Word(footer) != lsn_ + 1) {
        return payloads;
      }
      payloads.emplace_back(At(tail_ + kHeaderBytes), size);
      tail_ = Pad(footer + 8);
    }
  }
};

// The entry, and then the log's size in its header. Several size fields
// "dance": each has a line, and they take turns.
template <size_t kSizeFields>
class HeaderLog : public LogBase {
 public:
  HeaderLog(std::span<char> memory, bool padded) : LogBase(memory, padded) {
    tail_ = kSizeFields * kLineBytes;
  }

  template <typename Cpu>
  void Append(Cpu& cpu, std::string_view payload) {
    const size_t size = Put(payload.size(), payload);
    Persist(cpu, At(tail_), size);
    tail_ = Pad(tail_ + size);
    char* const field = At(lsn_ % kSizeFields * kLineBytes);
    pmem::Store(tail_, field);
    Persist(cpu, field, 8);
  }

  std::vector<std::string> Recover() {
    size_t end = 0;
    for (size_t i = 0; i < kSizeFields; ++i) {
      end = std::max(end, Word(i * kLineBytes));
    }
    std::vector<std::string> payloads;
    for (; tail_ < end && Word(tail_) < end - tail_; ++lsn_) {
      payloads.emplace_back(At(tail_ + kHeaderBytes), Word(tail_));
      tail_ = Pad(tail_ + kHeaderBytes + Word(tail_));
    }
    return payloads;
  }
};

// Mnemosyne's log: each word holds 63 bits of the entry and a validity bit.
// The top bits that this displaces follow, in a word for every 63 words.
class RawlLog : public LogBase {
 public:
  using LogBase::LogBase;

  template <typename Cpu>
  void Append(Cpu& cpu, std::string_view payload) {
    char* const begin = At(tail_);
    char* to = pmem::Store(payload.size() | kValid, begin);
    to = pmem::Store(++lsn_ | kValid, to);
    for (size_t run = 0; run < payload.size(); run += kRunBytes) {
      const size_t end = std::min(payload.size(), run + kRunBytes);
      uint64_t top_bits = 0;
      for (size_t at = run; at < end; at += 8) {
        const auto word = pmem::Load<uint64_t>(&payload[at]);
        top_bits = top_bits << 1 | word >> 63;
        to = pmem::Store(word | kValid, to);
      }
      to = pmem::Store(top_bits | kValid, to);
    }
    Persist(cpu, begin, to - begin);
    tail_ = Pad(tail_ + (to - begin));
  }

  std::vector<std::string> Recover() {
    for (std::vector<std::string> payloads;; ++lsn_) {
      uint64_t valid = Word(tail_) & Word(tail_ + 8);
      std::string payload(Word(tail_) & ~kValid, '\0');
      size_t from = tail_ + kHeaderBytes;
      for (size_t run = 0; run < payload.size(); run += kRunBytes) {
        const size_t bytes = std::min(payload.size() - run, kRunBytes);
        const uint64_t top_bits = Word(from + bytes);
        valid &= top_bits;
        for (size_t at = 0; at < bytes; at += 8) {
          valid &= Word(from + at);
          const uint64_t top = top_bits >> ((bytes - at) / 8 - 1) << 63;
          pmem::Store((Word(from + at) & ~kValid) | top, &payload[run + at]);
        }
        from += bytes + 8;
      }
      if ((valid & kValid) == 0) return payloads;
      payloads.push_back(std::move(payload));
      tail_ = Pad(from);
    }
  }

 private:
  static constexpr uint64_t kValid = uint64_t{1} << 63;
  static constexpr size_t kRunBytes = 63 * 8;
};

// The entry has the count of its set bits beside its size. Unlike firmlog's, it
// has no checksum.
class PaperPopLog : public LogBase {
 public:
  using LogBase::LogBase;

  template <typename Cpu>
  void Append(Cpu& cpu, std::string_view payload) {
    const size_t size = Put(FirstWord(lsn_ + 1, payload), payload);
    Persist(cpu, At(tail_), size);
    tail_ = Pad(tail_ + size);
  }

  std::vector<std::string> Recover() {
    for (std::vector<std::string> payloads;; ++lsn_) {
      const std::string_view payload(At(tail_ + kHeaderBytes),
                                     static_cast<uint32_t>(Word(tail_)));
      if (Word(tail_ + 8) != lsn_ + 1 ||
          Word(tail_) != FirstWord(lsn_ + 1, payload)) {
        return payloads;
      }
      payloads.emplace_back(payload);
      tail_ = Pad(tail_ + kHeaderBytes + payload.size());
    }
  }

 private:
  static uint64_t FirstWord(uint64_t lsn, std::string_view payload) {
    uint64_t set_bits = std::popcount(lsn);
    for (size_t at = 0; at < payload.size(); at += 8) {
      set_bits += std::popcount(pmem::Load<uint64_t>(&payload[at]));
    }
    return set_bits << 32 | payload.size();
  }
};

}  // namespace firmlog::bench

#endif  // FIRMLOG_BENCH_PAPERS_LOGS_H_
