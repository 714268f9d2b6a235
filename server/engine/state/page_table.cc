#include "server/engine/state/page_table.h"

#include <algorithm>
#include <utility>

#include "pmem/check.h"

namespace firmlog::engine {

SharedPages PageTable::Image::Pages() const {
  SharedPages pages;
  pages.reserve(leaves_.size() * kLeafPages);
  for (const auto& leaf : leaves_) {
    pages.insert(pages.end(), leaf->begin(), std::ranges::find(*leaf, nullptr));
  }
  return pages;
}

std::vector<pmem::PageChange> PageTable::Changes::InOrder() const {
  std::vector<pmem::PageChange> changes(list.begin(), list.end());
  std::ranges::sort(changes, {}, &pmem::PageChange::id);
  return changes;
}

void PageTable::Adopt(std::shared_ptr<pmem::Page> page) {
  Install(size_, std::move(page));
}

void PageTable::Put(uint32_t id, std::shared_ptr<pmem::Page> page) {
  Install(id, std::move(page));
  List(id);
  EntryOf(id).change->dirty_lines = ~uint64_t{0};
}

void PageTable::BeginEdits(uint32_t id) {
  const Entry& entry = EntryOf(id);
  if (IsFrozen(entry) || entry.edited_in < shared_before_) {
    Install(id, std::make_shared<pmem::Page>(*entry.page));
  }
  List(id);
}

void PageTable::List(uint32_t id) {
  Entry& entry = EntryOf(id);
  if (std::exchange(entry.edited_in, generation_) < changes_since_) {
    entry.change = &changes_.list.emplace_back(pmem::PageChange{.id = id});
  }
  entry.change->page = entry.page;
}

void PageTable::Install(uint32_t id, std::shared_ptr<pmem::Page> page) {
  if (id == size_ && size_++ % kLeafPages == 0) {
    branches_.push_back(std::make_unique<Branch>());
  }
  Branch& branch = *branches_[id / kLeafPages];
  if (std::exchange(branch.leaf_made_in, generation_) < shared_before_) {
    branch.leaf = std::make_shared<Leaf>(*branch.leaf);
  }
  Entry& entry = EntryOf(id);
  entry.page = page.get();
  auto before = std::exchange((*branch.leaf)[id % kLeafPages], std::move(page));
  if (IsFrozen(entry)) replaced_.push_back(std::move(before));
}

PageTable::Changes PageTable::Freeze() {
  FIRMLOG_CHECK(frozen_since_ == kNever);
  frozen_since_ = std::exchange(changes_since_, ++generation_);
  return std::exchange(changes_, {});
}

PageTable::Litter PageTable::Thaw() {
  frozen_since_ = kNever;
  return std::exchange(replaced_, {});
}

PageTable::Image PageTable::Share() {
  shared_before_ = ++generation_;
  Image image;
  image.leaves_.reserve(branches_.size());
  for (const auto& branch : branches_) image.leaves_.push_back(branch->leaf);
  return image;
}

}  // namespace firmlog::engine
