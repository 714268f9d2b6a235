#include "pmem/page_store.h"

#include <algorithm>
#include <bit>
#include <map>

#include "absl/strings/str_format.h"
#include "pmem/check.h"
#include "pmem/digest.h"

namespace firmlog::pmem {
namespace {

constexpr uint32_t kMaxFileSlots = 8192;
constexpr size_t kTransferSlots = 64;

// Starts a stored page's first line, whose remainder is zero.
struct PageHeader {
  uint32_t crc;  // Of the rest of the page.
  uint32_t id;
  uint64_t version;  // Never 0.
};

uint32_t PageCrc(const char* image) {
  return Crc32c(0, {image + sizeof(uint32_t), kBlockBytes - sizeof(uint32_t)});
}

std::string PageFilePath(const std::string& directory, size_t index) {
  return absl::StrFormat("%s/pages-%04d", directory, index);
}

std::string MicroLogPath(const std::string& directory) {
  return directory + "/micro-log";
}

absl::Status CreatePageFile(Medium& medium, const std::string& directory,
                            const StoreId& store, size_t index, size_t slots) {
  const uint64_t size = (slots + 1) * kBlockBytes;
  return CreateLabelledFile(medium, PageFilePath(directory, index),
                            RegionLabel(FileKind::kPages, store, index, size),
                            size);
}

// How many more slots would fit, less a share for headers and the filesystem.
absl::StatusOr<size_t> SpareSlots(Directory& directory) {
  FIRMLOG_ASSIGN_OR_RETURN(const uint64_t bytes, directory.FreeBytes());
  const size_t blocks = bytes / kBlockBytes;
  return blocks - std::min(blocks, 1 + blocks / 64);
}

// Spreads packed `lines` over the places in `image` that `mask` names.
void PatchLines(uint64_t mask, const char* lines, char* image) {
  for (; mask != 0; mask &= mask - 1, lines += kLineBytes) {
    std::memcpy(image + std::countr_zero(mask) * kLineBytes, lines, kLineBytes);
  }
}

}  // namespace

PageStore::PageStore(Medium& medium, std::string directory,
                     const StoreId& store, const Options& options,
                     const PageRoot& root)
    : medium_(medium),
      directory_(std::move(directory)),
      store_(store),
      options_(options),
      root_(root) {}

absl::StatusOr<PageRoot> PageStore::Create(Medium& medium,
                                           const std::string& directory,
                                           const StoreId& store,
                                           const Options& options) {
  const uint64_t size = kBlockBytes + options.micro_log_bytes;
  FIRMLOG_RETURN_IF_ERROR(CreateLabelledFile(
      medium, MicroLogPath(directory),
      RegionLabel(FileKind::kMicroLog, store, 0, size), size));
  FIRMLOG_RETURN_IF_ERROR(
      CreatePageFile(medium, directory, store, 0, options.min_file_slots));
  return PageRoot{.file_count = 1};
}

absl::StatusOr<std::unique_ptr<PageStore>> PageStore::Open(
    Medium& medium, std::string directory, const StoreId& store,
    const Options& options, const PageRoot& root,
    std::vector<std::unique_ptr<Page>>& pages) {
  std::unique_ptr<PageStore> self(
      new PageStore(medium, std::move(directory), store, options, root));
  for (size_t i = 0; i < root.file_count; ++i) {
    FIRMLOG_ASSIGN_OR_RETURN(
        self->files_.emplace_back(),
        OpenLabelledRegion(medium, PageFilePath(self->directory_, i),
                           FileKind::kPages, store, i));
  }
  self->unsynced_files_.resize(root.file_count);
  FIRMLOG_RETURN_IF_ERROR(self->LoadMicroLog());
  FIRMLOG_RETURN_IF_ERROR(self->LoadPages(pages));
  if (!medium.traits().byte_addressable()) self->CarryMicroLog(pages);
  return self;
}

absl::Status PageStore::LoadMicroLog() {
  FIRMLOG_ASSIGN_OR_RETURN(micro_log_,
                           OpenLabelledRegion(medium_, MicroLogPath(directory_),
                                              FileKind::kMicroLog, store_, 0));
  micro_log_image_ =
      std::make_unique<BlockBuffer>(micro_log_->size() - kBlockBytes);
  const size_t size = root_.micro_log_bytes;
  if (size == 0 || size > micro_log_image_->size()) return absl::OkStatus();
  FIRMLOG_RETURN_IF_ERROR(micro_log_->Read(
      kBlockBytes, micro_log_image_->span().first(AlignUp(size, kBlockBytes))));
  // It is only overwritten after it has been applied.
  if (Crc32c(0, micro_log_image_->view().substr(0, size)) ==
      root_.micro_log_crc) {
    micro_log_staged_ = size;
  }
  return absl::OkStatus();
}

template <typename Visit>
absl::Status PageStore::ForEachMicroRecord(Visit visit) const {
  for (size_t offset = 0; offset < micro_log_staged_;) {
    const char* const line = micro_log_image_->data() + offset;
    const auto record = Load<MicroRecord>(line);
    FIRMLOG_RETURN_IF_ERROR(visit(record, line + kLineBytes));
    offset += (1 + std::popcount(record.lines)) * kLineBytes;
  }
  return absl::OkStatus();
}

absl::Status PageStore::LoadPages(std::vector<std::unique_ptr<Page>>& pages) {
  const auto damaged = [this] {
    return absl::DataLossError(absl::StrFormat(
        "%s/pages-* are corrupt: a page of checkpoint %d is damaged",
        directory_, root_.version));
  };
  uint64_t block_count = 0;
  for (const auto& file : files_) block_count += file->size() / kBlockBytes;
  if (root_.page_count > block_count || root_.version > INT64_MAX) {
    return damaged();
  }

  std::map<Slot, std::pair<uint64_t, const char*>> patches;
  FIRMLOG_RETURN_IF_ERROR(
      ForEachMicroRecord([&](const MicroRecord& record, const char* lines) {
        if (!Fits(record, lines)) return damaged();
        patches[record.slot] = {record.lines, lines};
        return absl::OkStatus();
      }));

  pages.clear();
  pages.resize(root_.page_count);
  placements_.resize(root_.page_count);
  const auto examine = [&](Slot slot, char* image) {
    if (const auto patch = patches.find(slot); patch != patches.end()) {
      PatchLines(patch->second.first, patch->second.second, image);
    }
    const auto header = Load<PageHeader>(image);
    if (header.version > root_.version) return abandoned_.push_back(slot);
    if (header.version == 0 || header.id >= pages.size() ||
        header.crc != PageCrc(image)) {
      return free_.push(slot);
    }
    std::unique_ptr<Page>& page = pages[header.id];
    if (page == nullptr) {
      page = std::make_unique<Page>();
    } else if (Load<PageHeader>(page->bytes.data()).version > header.version) {
      return free_.push(slot);
    } else {
      free_.push(placements_[header.id].slot);
    }
    std::memcpy(page->bytes.data(), image, kBlockBytes);
    placements_[header.id] = {slot, header.crc};
  };

  const BlockBuffer buffer(kTransferSlots * kBlockBytes);
  for (uint32_t file = 0; file < files_.size(); ++file) {
    const uint32_t blocks = files_[file]->size() / kBlockBytes;
    for (uint32_t first = 1; first < blocks; first += kTransferSlots) {
      const uint32_t count = std::min<uint32_t>(kTransferSlots, blocks - first);
      FIRMLOG_RETURN_IF_ERROR(files_[file]->Read(
          first * kBlockBytes, buffer.span().first(count * kBlockBytes)));
      for (uint32_t i = 0; i < count; ++i) {
        examine({file, first + i}, buffer.data() + i * kBlockBytes);
      }
    }
  }

  uint64_t checksum_sum = 0;
  for (const Placement& placement : placements_) checksum_sum += placement.crc;
  if (checksum_sum != root_.checksum_sum ||
      std::ranges::any_of(pages, [](auto& page) { return page == nullptr; })) {
    return damaged();
  }
  return absl::OkStatus();
}

bool PageStore::Fits(const MicroRecord& record, const char* lines) const {
  const size_t end = lines - micro_log_image_->data() +
                     std::popcount(record.lines) * kLineBytes;
  const auto [file, block] = record.slot;
  return end <= micro_log_staged_ && (record.lines & 1) != 0 &&
         Load<PageHeader>(lines).id < root_.page_count &&
         file < files_.size() && block != 0 &&
         block < files_[file]->size() / kBlockBytes;
}

// The store has come from a byte-addressable medium. Here a torn write in place
// could destroy the rest of the only copy of a page.
void PageStore::CarryMicroLog(const std::vector<std::unique_ptr<Page>>& pages) {
  ForEachMicroRecord([&](const MicroRecord& /*record*/, const char* lines) {
    const uint32_t id = Load<PageHeader>(lines).id;
    carried_.emplace(id, *pages[id]);
    return absl::OkStatus();
  }).IgnoreError();
  micro_log_staged_ = 0;
}

absl::StatusOr<size_t> PageStore::Capacity() const {
  FIRMLOG_ASSIGN_OR_RETURN(const auto directory,
                           medium_.OpenDirectory(directory_, false));
  FIRMLOG_ASSIGN_OR_RETURN(const size_t spare, SpareSlots(*directory));
  return (placements_.size() + free_.size() + spare) / 2;
}

absl::Status PageStore::Reserve(size_t free_slots) {
  free_slots += carried_.size();
  while (free_.size() < free_slots) {
    FIRMLOG_ASSIGN_OR_RETURN(const auto directory,
                             medium_.OpenDirectory(directory_, false));
    FIRMLOG_ASSIGN_OR_RETURN(const size_t spare, SpareSlots(*directory));
    if (free_.size() + spare < free_slots) {
      return absl::ResourceExhaustedError("no space left for the state in " +
                                          directory_);
    }
    const uint32_t index = files_.size();
    const uint32_t slots = std::min(
        spare, std::clamp<size_t>(placements_.size() + free_slots,
                                  options_.min_file_slots, kMaxFileSlots));
    FIRMLOG_RETURN_IF_ERROR(
        CreatePageFile(medium_, directory_, store_, index, slots));
    FIRMLOG_RETURN_IF_ERROR(directory->Sync());
    FIRMLOG_ASSIGN_OR_RETURN(
        auto file, medium_.OpenRegion(PageFilePath(directory_, index)));
    files_.push_back(std::move(file));
    unsynced_files_.push_back(false);
    for (uint32_t block = 1; block <= slots; ++block) {
      free_.push({index, block});
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<PageRoot> PageStore::Stage(std::span<const PageChange> changes) {
  if (carried_.empty()) return WriteVersion(changes);
  std::map<uint32_t, Page> carried = std::exchange(carried_, {});
  std::vector<PageChange> all(changes.begin(), changes.end());
  for (const PageChange& change : changes) carried.erase(change.id);
  for (const auto& [id, page] : carried) {
    all.push_back({.id = id, .page = &page});
  }
  return WriteVersion(all);
}

absl::StatusOr<PageRoot> PageStore::WriteVersion(
    std::span<const PageChange> changes) {
  FIRMLOG_CHECK(!recovering_ && micro_log_staged_ == 0 && superseded_.empty());
  FIRMLOG_CHECK(free_.size() >= changes.size());
  ++root_.version;

  // Copies bound for neighbouring slots go out in one write.
  const BlockBuffer run(std::min(kTransferSlots, changes.size() + 1) *
                        kBlockBytes);
  Slot run_first;
  uint32_t run_slots = 0;
  size_t unsynced_bytes = 0;
  const auto write_run = [&] {
    const size_t size = std::exchange(run_slots, 0) * kBlockBytes;
    unsynced_bytes += size;
    if (unsynced_bytes > kMaxUnsyncedBytes) {
      FIRMLOG_RETURN_IF_ERROR(Barrier());
      unsynced_bytes = size;
    }
    return WriteSlots(run_first, run.view().substr(0, size));
  };

  for (const PageChange& change : changes) {
    if (run_slots * kBlockBytes == run.size() ||
        free_.top() != Slot{run_first.file, run_first.block + run_slots}) {
      FIRMLOG_RETURN_IF_ERROR(write_run());
    }
    char* const image = run.data() + run_slots * kBlockBytes;
    std::memcpy(image, change.page->bytes.data(), kBlockBytes);
    std::memset(image, 0, kLineBytes);
    Store(PageHeader{.id = change.id, .version = root_.version}, image);
    const uint32_t crc = PageCrc(image);
    Store(crc, image);

    const bool is_new = change.id >= placements_.size();
    if (is_new) placements_.emplace_back();
    FIRMLOG_CHECK(change.id < placements_.size());
    Placement& placement = placements_[change.id];
    root_.checksum_sum += uint64_t{crc} - std::exchange(placement.crc, crc);
    if (!is_new && StageInMicroLog(change, image)) continue;
    if (!is_new) superseded_.push_back(placement.slot);
    placement.slot = free_.top();
    free_.pop();
    if (run_slots++ == 0) run_first = placement.slot;
  }
  FIRMLOG_RETURN_IF_ERROR(write_run());
  FIRMLOG_RETURN_IF_ERROR(Barrier());

  const std::string_view micro_log =
      micro_log_image_->view().substr(0, micro_log_staged_);
  if (!micro_log.empty()) {
    FIRMLOG_RETURN_IF_ERROR(micro_log_->Persist(kBlockBytes, micro_log));
    bytes_written_ += micro_log.size();
  }
  root_.micro_log_bytes = micro_log.size();
  root_.micro_log_crc = Crc32c(0, micro_log);
  root_.page_count = placements_.size();
  root_.file_count = files_.size();
  return root_;
}

bool PageStore::StageInMicroLog(const PageChange& change, const char* image) {
  const uint64_t lines = change.dirty_lines | 1;  // The header always changes.
  const size_t size = (1 + std::popcount(lines)) * kLineBytes;
  if (!medium_.traits().byte_addressable() ||
      std::popcount(change.dirty_lines) > options_.micro_log_max_lines ||
      micro_log_staged_ + size > micro_log_image_->size()) {
    return false;
  }
  char* next = micro_log_image_->data() + micro_log_staged_;
  std::memset(next, 0, kLineBytes);
  Store(MicroRecord{placements_[change.id].slot, lines}, next);
  for (uint64_t rest = lines; rest != 0; rest &= rest - 1) {
    next += kLineBytes;
    std::memcpy(next, image + std::countr_zero(rest) * kLineBytes, kLineBytes);
  }
  micro_log_staged_ += size;
  return true;
}

absl::Status PageStore::ApplyMicroRecord(const MicroRecord& record,
                                         const char* lines) {
  for (uint64_t rest = record.lines; rest != 0;) {
    const int first = std::countr_zero(rest);
    const size_t size = std::countr_one(rest >> first) * kLineBytes;
    FIRMLOG_RETURN_IF_ERROR(
        WriteSlots(record.slot, {lines, size}, first * kLineBytes));
    lines += size;
    rest &= rest + (uint64_t{1} << first);  // Clears the lowest run of ones.
  }
  return absl::OkStatus();
}

absl::Status PageStore::Settle() {
  if (std::exchange(recovering_, false)) {
    // A slot that merely looks erased could come back under a version number
    // that is about to be used again.
    for (size_t i = 0; i < files_.size(); ++i) {
      FIRMLOG_RETURN_IF_ERROR(files_[i]->Adopt(0, files_[i]->size()));
      unsynced_files_[i] = true;
    }
    for (const Slot slot : abandoned_) {
      FIRMLOG_RETURN_IF_ERROR(files_[slot.file]->Zero(
          slot.block * kBlockBytes, medium_.traits().unit_bytes));
    }
    superseded_ = std::move(abandoned_);
  }
  FIRMLOG_RETURN_IF_ERROR(
      ForEachMicroRecord([this](const MicroRecord& record, const char* lines) {
        return ApplyMicroRecord(record, lines);
      }));
  FIRMLOG_RETURN_IF_ERROR(Barrier());
  micro_log_staged_ = 0;

  for (const Slot slot : superseded_) free_.push(slot);
  superseded_.clear();
  return absl::OkStatus();
}

absl::Status PageStore::WriteSlots(Slot first, std::string_view bytes,
                                   size_t offset) {
  if (bytes.empty()) return absl::OkStatus();
  unsynced_files_[first.file] = true;
  bytes_written_ += bytes.size();
  return files_[first.file]->Write(first.block * kBlockBytes + offset, bytes);
}

absl::Status PageStore::Barrier() {
  for (size_t i = 0; i < files_.size(); ++i) {
    if (!unsynced_files_[i]) continue;
    unsynced_files_[i] = false;
    FIRMLOG_RETURN_IF_ERROR(files_[i]->Barrier());
  }
  return absl::OkStatus();
}

}  // namespace firmlog::pmem
