// Rows of fixed sizes, in pages.

#ifndef FIRMLOG_SERVER_ENGINE_STATE_ROW_HEAP_H_
#define FIRMLOG_SERVER_ENGINE_STATE_ROW_HEAP_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <set>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "pmem/page_store.h"
#include "server/engine/state/page_table.h"

namespace firmlog::engine {

// A row's page and place. 0 is no row.
using RowRef = uint32_t;

// A row's first 8 bytes are not zero while it is in use. Keep references, not
// pointers: an edit may move a row's page. A page that loses its last row takes
// no memory, and may then hold rows of any kind. One thread.
class RowHeap {
 public:
  using RowVisitor = absl::FunctionRef<void(RowRef)>;

  explicit RowHeap(std::vector<std::unique_ptr<pmem::Page>> pages);

  // A row of zeros, to be put in use before the next call. `size` is a multiple
  // of 8; `kind` is the caller's, and not 0.
  RowRef Allocate(uint16_t kind, size_t size);
  void Free(RowRef row);

  // Allocate() does not heed the limit; callers ask first. Any thread may set
  // it.
  void SetPageLimit(size_t pages) {
    page_limit_.store(std::min(pages, kMaxPages), std::memory_order_relaxed);
  }
  bool MayGrowBy(size_t pages) const {
    return pages <= blank_pages_.size() ||
           pages_.size() + pages - blank_pages_.size() <=
               page_limit_.load(std::memory_order_relaxed);
  }
  // Whether it is the reach of a RowRef that limits it, and not the disk.
  bool limited_by_reach() const { return page_limit_.load() == kMaxPages; }
  size_t NewPagesFor(uint16_t kind, size_t size, size_t rows) const;

  const char* Bytes(RowRef row) const {
    return pages_.Get(row >> kPlaceBits).bytes.data() + OffsetOf(row);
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
    return *reinterpret_cast<Row*>(
        pages_.Edit(row >> kPlaceBits, lines).bytes.data() + OffsetOf(row));
  }

  // These visit the rows that are in use. `visit` may free its row.
  void ForEach(uint16_t kind, RowVisitor visit) const;
  void ForEachIn(uint32_t page, RowVisitor visit) const;
  // 0 for a page with no rows.
  uint16_t KindOf(uint32_t page) const { return uses_[page].shape.kind; }
  size_t PagesOf(uint16_t kind) const;

  // Of the rows in a page, which may be outside any heap.
  static uint16_t KindOf(const pmem::Page& page);
  // Whether such a page has a valid shape, and each row in use passes `test`.
  static bool AllRows(const pmem::Page& page,
                      absl::FunctionRef<bool(std::string_view)> test);

  size_t page_count() const { return pages_.size(); }
  PageTable& pages() { return pages_; }

 private:
  static constexpr int kPlaceBits = 9;
  // Some short, since a member may need a few more pages than its leader.
  static constexpr size_t kMaxPages = (size_t{1} << (32 - kPlaceBits)) * 7 / 8;

  // In a page's second line. Rows start at the third.
  struct Shape {
    uint16_t kind;
    uint16_t row_bytes;

    uint32_t key() const { return uint32_t{kind} << 16 | row_bytes; }
    size_t slots() const;
  };
  struct Use {
    Shape shape;
    uint16_t rows = 0;
    uint16_t first_free = 0;  // No slot before it is free.
  };
  // The pages of one shape.
  struct Shelf {
    std::set<uint32_t> with_room;
    size_t pages = 0;
    size_t rows = 0;
  };

  static size_t OffsetOf(RowRef row) {
    return size_t{row & ((1U << kPlaceBits) - 1)} * 8;
  }
  static std::shared_ptr<pmem::Page> NewPage(Shape shape);
  static RowRef RowAt(uint32_t page, Shape shape, size_t slot);
  bool InUse(RowRef row) const;
  void AddPage(Shape shape, Shelf& shelf);

  const std::shared_ptr<pmem::Page> blank_;
  PageTable pages_;
  std::deque<Use> uses_;  // By page.
  std::atomic<size_t> page_limit_{kMaxPages};
  absl::flat_hash_map<uint32_t, Shelf> shelves_;  // By shape.
  std::set<uint32_t> blank_pages_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_STATE_ROW_HEAP_H_
