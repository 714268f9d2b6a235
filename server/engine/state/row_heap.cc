#include "server/engine/state/row_heap.h"

#include <cstring>
#include <utility>

#include "pmem/bytes.h"
#include "pmem/check.h"

namespace firmlog::engine {
namespace {

constexpr size_t kShapeOffset = pmem::kLineBytes;
constexpr size_t kFirstRowOffset = 2 * pmem::kLineBytes;
constexpr uint16_t kRowSpaceBytes = pmem::kBlockBytes - kFirstRowOffset;

}  // namespace

size_t RowHeap::Shape::slots() const { return kRowSpaceBytes / row_bytes; }

RowHeap::RowHeap(std::vector<std::unique_ptr<pmem::Page>> pages)
    : blank_(NewPage({.kind = 0, .row_bytes = kRowSpaceBytes})) {
  for (std::unique_ptr<pmem::Page>& page : pages) {
    const uint32_t id = pages_.size();
    Use use{pmem::Load<Shape>(page->bytes.data() + kShapeOffset)};
    AllRows(*page,
            [&use](std::string_view /*row*/) { return ++use.rows != 0; });
    if (use.rows == 0) {
      page.reset();
      pages_.Adopt(blank_);
      uses_.emplace_back();
      blank_pages_.insert(id);
      continue;
    }
    pages_.Adopt(std::move(page));
    uses_.push_back(use);
    Shelf& shelf = shelves_[use.shape.key()];
    ++shelf.pages;
    shelf.rows += use.rows;
    if (use.rows < use.shape.slots()) shelf.with_room.insert(id);
  }
}

std::shared_ptr<pmem::Page> RowHeap::NewPage(Shape shape) {
  auto page = std::make_shared<pmem::Page>();
  pmem::Store(shape, page->bytes.data() + kShapeOffset);
  return page;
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

RowRef RowHeap::RowAt(uint32_t page, Shape shape, size_t slot) {
  return page << kPlaceBits | (kFirstRowOffset + slot * shape.row_bytes) / 8;
}

bool RowHeap::InUse(RowRef row) const {
  return pmem::Load<uint64_t>(Bytes(row)) != 0;
}

// The lowest free slot, so that rows gather and other pages drain.
RowRef RowHeap::Allocate(uint16_t kind, size_t size) {
  const Shape shape{kind, static_cast<uint16_t>(size)};
  Shelf& shelf = shelves_[shape.key()];
  if (shelf.with_room.empty()) AddPage(shape, shelf);
  const uint32_t page = *shelf.with_room.begin();
  Use& use = uses_[page];
  while (InUse(RowAt(page, shape, use.first_free))) ++use.first_free;
  ++shelf.rows;
  if (++use.rows == shape.slots()) shelf.with_room.erase(page);
  return RowAt(page, shape, use.first_free++);
}

void RowHeap::AddPage(Shape shape, Shelf& shelf) {
  uint32_t page = pages_.size();
  if (blank_pages_.empty()) {
    FIRMLOG_CHECK(page < 1U << (32 - kPlaceBits));
    uses_.emplace_back();
  } else {
    page = blank_pages_.extract(blank_pages_.begin()).value();
  }
  pages_.Put(page, NewPage(shape));
  uses_[page] = {shape};
  ++shelf.pages;
  shelf.with_room.insert(page);
}

size_t RowHeap::NewPagesFor(uint16_t kind, size_t size, size_t rows) const {
  const Shape shape{kind, static_cast<uint16_t>(size)};
  if (const auto shelf = shelves_.find(shape.key()); shelf != shelves_.end()) {
    rows -= std::min(rows,
                     shelf->second.pages * shape.slots() - shelf->second.rows);
  }
  return (rows + shape.slots() - 1) / shape.slots();
}

void RowHeap::Free(RowRef row) {
  const uint32_t page = row >> kPlaceBits;
  Use& use = uses_[page];
  const size_t size = use.shape.row_bytes;
  Shelf& shelf = shelves_.at(use.shape.key());
  --shelf.rows;
  if (--use.rows == 0) {
    --shelf.pages;
    shelf.with_room.erase(page);
    use = {};
    pages_.Put(page, blank_);
    blank_pages_.insert(page);
    return;
  }
  std::memset(&Edit<char>(row, 0, size), 0, size);
  use.first_free = std::min<size_t>(use.first_free,
                                    (OffsetOf(row) - kFirstRowOffset) / size);
  if (use.rows + 1U == use.shape.slots()) shelf.with_room.insert(page);
}

void RowHeap::ForEach(uint16_t kind, RowVisitor visit) const {
  for (uint32_t page = 0; page < pages_.size(); ++page) {
    if (KindOf(page) == kind) ForEachIn(page, visit);
  }
}

void RowHeap::ForEachIn(uint32_t page, RowVisitor visit) const {
  const Use use = uses_[page];
  for (size_t slot = 0, left = use.rows; left != 0; ++slot) {
    if (const RowRef row = RowAt(page, use.shape, slot); InUse(row)) {
      --left;
      visit(row);
    }
  }
}

size_t RowHeap::PagesOf(uint16_t kind) const {
  size_t pages = 0;
  for (const auto& [key, shelf] : shelves_) {
    if (key >> 16 == kind) pages += shelf.pages;
  }
  return pages;
}

}  // namespace firmlog::engine
