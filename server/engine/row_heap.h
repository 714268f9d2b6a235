// Rows of fixed sizes in DRAM pages that know which of their lines changed.

#ifndef FIRMLOG_SERVER_ENGINE_ROW_HEAP_H_
#define FIRMLOG_SERVER_ENGINE_ROW_HEAP_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "pmem/page_store.h"

namespace firmlog::engine {

// A row's page and place. 0 is no row.
using RowRef = uint32_t;

using SharedPages = std::vector<std::shared_ptr<const pmem::Page>>;

// A row's first 8 bytes are not zero while it is in use. Keep references, not
// pointers: an edit may move a row's page. One thread.
class RowHeap {
 public:
  explicit RowHeap(std::vector<std::unique_ptr<pmem::Page>> pages);

  // A row of zeros. `size` is a multiple of 8; `kind` is the caller's.
  RowRef Allocate(uint16_t kind, size_t size);
  void Free(RowRef row);

  // Allocate() does not heed the limit; callers ask first. Any thread may set
  // it.
  void SetPageLimit(size_t pages) {
    page_limit_.store(pages, std::memory_order_relaxed);
  }
  bool MayGrowBy(size_t pages) const {
    return pages == 0 ||
           pages_.size() + pages <= page_limit_.load(std::memory_order_relaxed);
  }
  size_t NewPagesFor(uint16_t kind, size_t size, size_t rows) const;

  const char* Bytes(RowRef row) const {
    return pages_[row >> kPlaceBits].page->bytes.data() + OffsetOf(row);
  }
  template <typename Row>
  const Row& Get(RowRef row) const {
    return *reinterpret_cast<const Row*>(Bytes(row));
  }

  // The whole row, of which the caller may change `size` bytes from `offset`.
  template <typename Row>
  Row& Edit(RowRef row, size_t offset = 0, size_t size = sizeof(Row)) {
    const size_t begin = OffsetOf(row) + offset;
    const uint64_t lines =
        (uint64_t{2} << (begin + size - 1) / pmem::kLineBytes) -
        (uint64_t{1} << begin / pmem::kLineBytes);
    PageState& state = pages_[row >> kPlaceBits];
    if (state.dirty_lines == 0 || state.shared) BeginChanges(row >> kPlaceBits);
    state.dirty_lines |= lines;
    return *reinterpret_cast<Row*>(state.page->bytes.data() + OffsetOf(row));
  }

  // Visits the rows of this kind that are in use. `visit` may free its row.
  void ForEach(uint16_t kind, absl::FunctionRef<void(RowRef)> visit) const;

  // The pages that changed since the last call. They stay as they are, for any
  // thread to read, until Thaw(): an edit meanwhile works on a copy.
  std::vector<pmem::PageChange> Freeze();
  void Thaw();

  // All the pages as they are now, for any thread to read: the next edit of
  // each works on a copy.
  SharedPages Share();

  // Of the rows in a page, which may be outside any heap.
  static uint16_t KindOf(const pmem::Page& page);
  // Whether such a page has a valid shape, and each row in use passes `test`.
  static bool AllRows(const pmem::Page& page,
                      absl::FunctionRef<bool(std::string_view)> test);

  size_t page_count() const { return pages_.size(); }

 private:
  static constexpr int kPlaceBits = 9;

  // In a page's second line. Rows start at the third.
  struct Shape {
    uint16_t kind;
    uint16_t row_bytes;

    uint32_t key() const { return uint32_t{kind} << 16 | row_bytes; }
  };
  struct PageState {
    std::shared_ptr<pmem::Page> page;
    uint64_t dirty_lines = 0;
    bool shared = false;
  };

  static size_t OffsetOf(RowRef row) {
    return size_t{row & ((1U << kPlaceBits) - 1)} * 8;
  }
  Shape ShapeOf(uint32_t page) const;
  bool InUse(RowRef row) const;
  // Highest first, so that the free lists hand out the lowest.
  void ForEachSlot(uint32_t page, absl::FunctionRef<void(RowRef)> visit) const;
  void BeginChanges(uint32_t page);

  std::vector<PageState> pages_;
  std::atomic<size_t> page_limit_{SIZE_MAX};
  absl::flat_hash_map<uint32_t, std::vector<RowRef>> free_rows_;  // By shape.
  std::vector<uint32_t> changed_;
  std::vector<uint32_t> frozen_;  // Sorted.
  // Frozen pages that an edit has replaced.
  SharedPages replaced_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_ROW_HEAP_H_
