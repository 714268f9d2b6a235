// The end of a member's recovered journal, which may not be committed.

#ifndef FIRMLOG_SERVER_ENGINE_JOURNAL_UNDECIDED_TAIL_H_
#define FIRMLOG_SERVER_ENGINE_JOURNAL_UNDECIDED_TAIL_H_

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_join.h"
#include "pmem/poplog_format.h"

namespace firmlog::engine {

// An entry stays in the journal's buffer until it is committed. So one that is
// more than the buffer's size behind another was committed. One thread.
class UndecidedTail {
 public:
  UndecidedTail(uint64_t known_committed, size_t buffer_bytes)
      : known_committed_(known_committed), buffer_bytes_(buffer_bytes) {}

  // Passes on the payload of each entry that this one shows to be committed.
  void Add(const pmem::Entry& entry,
           absl::FunctionRef<void(std::string_view)> committed) {
    if (entry.header.sequence <= known_committed_) {
      committed(entry.payload);
      return;
    }
    entries_.emplace_back(entry.payload.data() - sizeof(entry.header),
                          entry.padded_bytes());
    bytes_ += entry.padded_bytes();
    for (; bytes_ > buffer_bytes_; entries_.pop_front()) {
      committed(pmem::Entry::At(entries_.front().data()).payload);
      bytes_ -= entries_.front().size();
    }
  }

  size_t count() const { return entries_.size(); }
  // The entries, padded, end to end.
  std::string Join() const { return absl::StrJoin(entries_, ""); }

 private:
  const uint64_t known_committed_;
  const size_t buffer_bytes_;
  std::deque<std::string> entries_;
  size_t bytes_ = 0;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_JOURNAL_UNDECIDED_TAIL_H_
