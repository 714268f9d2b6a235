#include "server/engine/row_heap.h"

#include <algorithm>
#include <cstring>

#include "pmem/bytes.h"
#include "pmem/check.h"

namespace firmlog::engine {
namespace {

constexpr size_t kShapeOffset = pmem::kLineBytes;
constexpr size_t kFirstRowOffset = 2 * pmem::kLineBytes;

}  // namespace

RowHeap::RowHeap(std::vector<std::unique_ptr<pmem::Page>> pages) {
  pages_.reserve(pages.size());
  for (auto& page : pages) pages_.push_back({std::move(page)});
  for (uint32_t page = pages_.size(); page-- > 0;) {
    std::vector<RowRef>& free_rows = free_rows_[ShapeOf(page).key()];
    ForEachSlot(page, [&](RowRef row) {
      if (!InUse(row)) free_rows.push_back(row);
    });
  }
}

RowHeap::Shape RowHeap::ShapeOf(uint32_t page) const {
  return pmem::Load<Shape>(pages_[page].page->bytes.data() + kShapeOffset);
}

uint16_t RowHeap::KindOf(const pmem::Page& page) {
  return pmem::Load<Shape>(page.bytes.data() + kShapeOffset).kind;
}

bool RowHeap::AllRows(const pmem::Page& page,
                      absl::FunctionRef<bool(std::string_view)> test) {
  const size_t size =
      pmem::Load<Shape>(page.bytes.data() + kShapeOffset).row_bytes;
  if (size == 0 || size % 8 != 0) return false;
  for (size_t at = kFirstRowOffset; at + size <= page.bytes.size();
       at += size) {
    const std::string_view row(&page.bytes[at], size);
    const bool valid =
        pmem::Load<uint64_t>(row.data()) != 0
            ? test(row)
            : row.find_first_not_of('\0') == std::string_view::npos;
    if (!valid) return false;
  }
  return true;
}

bool RowHeap::InUse(RowRef row) const {
  return pmem::Load<uint64_t>(Bytes(row)) != 0;
}

void RowHeap::ForEachSlot(uint32_t page,
                          absl::FunctionRef<void(RowRef)> visit) const {
  const size_t size = ShapeOf(page).row_bytes;
  for (size_t i = (pmem::kBlockBytes - kFirstRowOffset) / size; i-- > 0;) {
    visit(page << kPlaceBits | (kFirstRowOffset + i * size) / 8);
  }
}

RowRef RowHeap::Allocate(uint16_t kind, size_t size) {
  const Shape shape{kind, static_cast<uint16_t>(size)};
  std::vector<RowRef>& free_rows = free_rows_[shape.key()];
  if (free_rows.empty()) {
    const uint32_t page = pages_.size();
    FIRMLOG_CHECK(page < 1U << (32 - kPlaceBits));
    pages_.push_back({std::make_unique<pmem::Page>(), ~uint64_t{0}});
    changed_.push_back(page);
    pmem::Store(shape, pages_.back().page->bytes.data() + kShapeOffset);
    ForEachSlot(page, [&](RowRef row) { free_rows.push_back(row); });
  }
  const RowRef row = free_rows.back();
  free_rows.pop_back();
  return row;
}

size_t RowHeap::NewPagesFor(uint16_t kind, size_t size, size_t rows) const {
  const auto free_rows =
      free_rows_.find(Shape{kind, static_cast<uint16_t>(size)}.key());
  if (free_rows != free_rows_.end()) {
    rows -= std::min(rows, free_rows->second.size());
  }
  const size_t rows_per_page = (pmem::kBlockBytes - kFirstRowOffset) / size;
  return (rows + rows_per_page - 1) / rows_per_page;
}

void RowHeap::Free(RowRef row) {
  const Shape shape = ShapeOf(row >> kPlaceBits);
  std::memset(&Edit<char>(row, 0, shape.row_bytes), 0, shape.row_bytes);
  free_rows_[shape.key()].push_back(row);
}

void RowHeap::ForEach(uint16_t kind,
                      absl::FunctionRef<void(RowRef)> visit) const {
  for (uint32_t page = 0; page < pages_.size(); ++page) {
    if (ShapeOf(page).kind != kind) continue;
    ForEachSlot(page, [&](RowRef row) {
      if (InUse(row)) visit(row);
    });
  }
}

void RowHeap::BeginChanges(uint32_t page) {
  PageState& state = pages_[page];
  bool copy = std::exchange(state.shared, false);
  if (state.dirty_lines == 0) {
    changed_.push_back(page);
    if (std::ranges::binary_search(frozen_, page)) {
      replaced_.push_back(state.page);
      copy = true;
    }
  }
  if (copy) state.page = std::make_shared<pmem::Page>(*state.page);
}

SharedPages RowHeap::Share() {
  SharedPages pages;
  pages.reserve(pages_.size());
  for (PageState& state : pages_) {
    state.shared = true;
    pages.push_back(state.page);
  }
  return pages;
}

std::vector<pmem::PageChange> RowHeap::Freeze() {
  FIRMLOG_CHECK(frozen_.empty());
  frozen_.swap(changed_);
  std::ranges::sort(frozen_);
  std::vector<pmem::PageChange> changes;
  changes.reserve(frozen_.size());
  for (const uint32_t page : frozen_) {
    PageState& state = pages_[page];
    changes.push_back(
        {page, std::exchange(state.dirty_lines, 0), state.page.get()});
  }
  return changes;
}

void RowHeap::Thaw() {
  frozen_.clear();
  replaced_.clear();
}

}  // namespace firmlog::engine
