#include "server/engine/store/watermark.h"

#include <algorithm>
#include <string>
#include <utility>

#include "pmem/bytes.h"
#include "pmem/check.h"
#include "pmem/digest.h"
#include "pmem/padded_reader.h"
#include "server/engine/format/entry_format.h"

namespace firmlog::engine {
namespace {

constexpr int kTicksPerBusySave = 3;

struct MarkFile {
  const char* name;
  uint64_t bytes;

  std::string Path(const StoreFiles& store) const {
    return store.data_dir + "/" + name;
  }
  pmem::FileLabel Label(const StoreFiles& store) const {
    return {.kind = pmem::FileKind::kWatermark,
            .store = store.id,
            .fields = {0, bytes}};
  }
};
constexpr MarkFile kDurableFile{"watermark", 3 * pmem::kBlockBytes};
constexpr MarkFile kLiveFile{"watermark.live", pmem::kBlockBytes};

struct MarkSlot {
  uint64_t generation = 0;  // From 1.
  Watermark::Mark mark;
  uint64_t crc = 0;

  static uint64_t Place(uint64_t generation) {
    return (1 + generation % 2) * pmem::kBlockBytes;
  }
  uint64_t Crc() const {
    return pmem::Crc32c(
        1, pmem::BytesOf(*this).substr(0, offsetof(MarkSlot, crc)));
  }
};
static_assert(sizeof(MarkSlot) == 168);

struct LiveSlot {
  explicit LiveSlot(uint64_t value = 0) : sequence(value), complement(~value) {}

  static uint64_t Place(uint64_t turn) {
    return sizeof(pmem::FileHeader) + turn % 2 * sizeof(LiveSlot);
  }

  uint64_t sequence;
  uint64_t complement;
};

// Empty if it is of no use.
absl::StatusOr<std::string> ReadMarkFile(pmem::Medium& medium,
                                         const StoreFiles& store,
                                         const MarkFile& which) {
  const std::string path = which.Path(store);
  std::string bytes(which.bytes, '\0');
  // What is missing or unreadable becomes zeros, which no check passes.
  FIRMLOG_RETURN_IF_ERROR(
      pmem::PaddedReader(medium, path).Read(0, bytes).status());
  FIRMLOG_ASSIGN_OR_RETURN(const bool is_ours,
                           pmem::HasLabel(bytes, which.Label(store), path));
  return is_ours && medium.FileSize(path).value_or(0) == which.bytes ? bytes
                                                                     : "";
}

// Of generation 0 if there is none.
MarkSlot LatestSlot(std::string_view file) {
  MarkSlot latest;
  for (uint64_t turn = 0; turn < 2 && !file.empty(); ++turn) {
    const auto slot = pmem::Load<MarkSlot>(&file[MarkSlot::Place(turn)]);
    if (slot.crc == slot.Crc() && slot.generation > latest.generation &&
        slot.mark.committed < kMaxStoredNumber) {
      latest = slot;
    }
  }
  return latest;
}

absl::Status WriteSlot(pmem::File& file, MarkSlot slot) {
  slot.crc = slot.Crc();
  FIRMLOG_RETURN_IF_ERROR(
      file.Write(MarkSlot::Place(slot.generation), pmem::BytesOf(slot)));
  return file.Sync();
}

absl::Status CreateMarkFile(pmem::Medium& medium, const StoreFiles& store,
                            const MarkFile& which) {
  FIRMLOG_RETURN_IF_ERROR(pmem::CreateLabelledFile(
      medium, which.Path(store), which.Label(store), which.bytes));
  return store.data_lock->Sync();
}

absl::StatusOr<std::unique_ptr<pmem::File>> OpenMarkFile(
    pmem::Medium& medium, const StoreFiles& store, const MarkFile& which,
    std::string& contents) {
  FIRMLOG_ASSIGN_OR_RETURN(contents, ReadMarkFile(medium, store, which));
  // A block that cannot be read may not take a part of a write either.
  std::string whole(which.bytes, '\0');
  if (contents.empty() || !pmem::PaddedReader(medium, which.Path(store))
                               .Read(0, whole)
                               .value_or(false)) {
    FIRMLOG_RETURN_IF_ERROR(CreateMarkFile(medium, store, which));
  }
  return medium.OpenFile(which.Path(store), pmem::OpenMode::kWrite);
}

}  // namespace

absl::StatusOr<std::optional<Watermark::Mark>> Watermark::Read(
    pmem::Medium& medium, const StoreFiles& store) {
  FIRMLOG_ASSIGN_OR_RETURN(const std::string durable,
                           ReadMarkFile(medium, store, kDurableFile));
  FIRMLOG_ASSIGN_OR_RETURN(const std::string live,
                           ReadMarkFile(medium, store, kLiveFile));
  if (durable.empty() && live.empty()) return std::nullopt;
  const MarkSlot latest = LatestSlot(durable);
  Mark mark = latest.mark;
  if (latest.generation == 0) mark.standing = Standing::kUnknown;
  for (uint64_t turn = 0; turn < 2 && !live.empty(); ++turn) {
    const auto slot = pmem::Load<LiveSlot>(&live[LiveSlot::Place(turn)]);
    if (slot.sequence == ~slot.complement && slot.sequence < kMaxStoredNumber) {
      mark.committed = std::max(mark.committed, slot.sequence);
    }
  }
  return mark;
}

absl::Status Watermark::Reset(pmem::Medium& medium, const StoreFiles& store,
                              const Mark& mark) {
  FIRMLOG_RETURN_IF_ERROR(CreateMarkFile(medium, store, kLiveFile));
  FIRMLOG_RETURN_IF_ERROR(CreateMarkFile(medium, store, kDurableFile));
  FIRMLOG_ASSIGN_OR_RETURN(
      const auto file,
      medium.OpenFile(kDurableFile.Path(store), pmem::OpenMode::kWrite));
  return WriteSlot(*file, {1, mark});
}

absl::Status Watermark::Open(pmem::Medium& medium, const StoreFiles& store,
                             const Mark& mark) {
  standing_ = mark.standing;
  committed_ = saved_ = seen_ = mark.committed;
  const absl::Status status = [&]() -> absl::Status {
    std::string contents;
    FIRMLOG_ASSIGN_OR_RETURN(live_,
                             OpenMarkFile(medium, store, kLiveFile, contents));
    FIRMLOG_ASSIGN_OR_RETURN(
        durable_, OpenMarkFile(medium, store, kDurableFile, contents));
    generation_ = LatestSlot(contents).generation;
    // Or the next write might tear the only slot that is durable.
    FIRMLOG_RETURN_IF_ERROR(durable_->Sync());
    return WriteSlot(*durable_, {++generation_, mark});
  }();
  if (!absl::IsResourceExhausted(status)) return status;
  // A full store must open, or it could not be trimmed.
  signals_.health.Notice(
      std::string(status.message()) +
      ": until a restart, a power cut may hide damage to the "
      "journal's end");
  durable_.reset();
  return absl::OkStatus();
}

void Watermark::Raise(uint64_t sequence) {
  committed_.store(sequence, std::memory_order_relaxed);
  if (live_ == nullptr) return;
  const LiveSlot slot(sequence);
  const uint64_t place = LiveSlot::Place(raises_++);
  // A block that is shared with a reflinked copy needs space, and a fault that
  // finds none is a SIGBUS. Save() reports a disk that fails.
  (signals_.health.disk_full() ? live_->Write(place, pmem::BytesOf(slot))
                               : live_->WriteMapped(place, pmem::BytesOf(slot)))
      .IgnoreError();
}

bool Watermark::Step() {
  const uint64_t sequence = committed();
  const bool paused = std::exchange(seen_, sequence) == sequence;
  if (sequence == saved_.load()) {
    // One more tick, for an entry whose Wake() came just too early.
    return !resting_.exchange(true);
  }
  resting_.store(false);
  if (paused || ++unsaved_ticks_ >= kTicksPerBusySave) {
    unsaved_ticks_ = 0;
    Save();
  }
  return true;
}

void Watermark::Save() {
  const std::lock_guard lock(mutex_);
  const Mark mark{committed(), standing_, signals_.clock.state()};
  saved_.store(mark.committed);
  if (durable_ == nullptr || signals_.health.failed()) return;
  const absl::Status status = WriteSlot(*durable_, {generation_ + 1, mark});
  if (status.ok()) {
    ++generation_;
  } else if (!signals_.health.disk_full() &&
             !absl::IsResourceExhausted(status)) {
    // On a full copy-on-write filesystem, the next one writes the slot anew.
    signals_.health.Fail(status);
  }
}

}  // namespace firmlog::engine
