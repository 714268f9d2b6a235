// Pages in DRAM that know which of their lines changed, and are copied on write
// while another thread reads them.

#ifndef FIRMLOG_SERVER_ENGINE_STATE_PAGE_TABLE_H_
#define FIRMLOG_SERVER_ENGINE_STATE_PAGE_TABLE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "pmem/page_store.h"

namespace firmlog::engine {

using SharedPages = std::vector<std::shared_ptr<const pmem::Page>>;

// One thread. No call visits every page: what would is left to the thread that
// takes its result.
class PageTable {
 private:
  static constexpr size_t kLeafPages = 256;
  using Leaf = std::array<std::shared_ptr<const pmem::Page>, kLeafPages>;

 public:
  // All the pages at one moment. Any thread.
  class Image {
   public:
    SharedPages Pages() const;

   private:
    friend class PageTable;

    std::vector<std::shared_ptr<const Leaf>> leaves_;
  };
  // The pages that changed between two moments.
  struct Changes {
    std::vector<pmem::PageChange> InOrder() const;

    std::deque<pmem::PageChange> list;
  };
  // Pages that nobody needs any more.
  using Litter = std::deque<std::shared_ptr<const pmem::Page>>;

  size_t size() const { return size_; }
  const pmem::Page& Get(uint32_t id) const { return *EntryOf(id).page; }
  // The caller may change these lines.
  pmem::Page& Edit(uint32_t id, uint64_t lines) {
    Entry& entry = EntryOf(id);
    if (entry.edited_in != generation_) BeginEdits(id);
    entry.change->dirty_lines |= lines;
    return *entry.page;
  }

  // Adds a page as it is stored, and so unchanged.
  void Adopt(std::shared_ptr<pmem::Page> page);
  // Replaces a page, or with size() adds one. A page that has several ids must
  // not be edited.
  void Put(uint32_t id, std::shared_ptr<pmem::Page> page);

  // What changed since the last call. Those pages stay as they are, for any
  // thread to read, until Thaw().
  Changes Freeze();
  Litter Thaw();
  Image Share();

 private:
  static constexpr uint64_t kNever = UINT64_MAX;

  struct Entry {
    pmem::Page* page = nullptr;  // The leaf owns it.
    pmem::PageChange* change = nullptr;
    uint64_t edited_in = 0;
  };
  struct Branch {
    std::array<Entry, kLeafPages> entries;
    std::shared_ptr<Leaf> leaf = std::make_shared<Leaf>();
    uint64_t leaf_made_in = 0;
  };

  Entry& EntryOf(uint32_t id) const {
    return branches_[id / kLeafPages]->entries[id % kLeafPages];
  }
  bool IsFrozen(const Entry& entry) const {
    return entry.edited_in >= frozen_since_ && entry.edited_in < changes_since_;
  }
  void BeginEdits(uint32_t id);
  void List(uint32_t id);
  void Install(uint32_t id, std::shared_ptr<pmem::Page> page);

  std::vector<std::unique_ptr<Branch>> branches_;
  size_t size_ = 0;
  Changes changes_;
  Litter replaced_;  // Frozen pages that an edit has replaced.

  // Each Freeze() and Share() starts a generation.
  uint64_t generation_ = 1;
  uint64_t changes_since_ = 1;
  uint64_t frozen_since_ = kNever;
  uint64_t shared_before_ = 0;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_STATE_PAGE_TABLE_H_
