#include "server/tools/journal_scan.h"

#include <algorithm>
#include <utility>

#include "firmlog/records.h"
#include "pmem/check.h"
#include "server/engine/journal/journal_files.h"
#include "server/engine/store/replica_file.h"
#include "server/engine/store/watermark.h"

namespace firmlog::tools {
namespace {

constexpr uint64_t kFirstEntry = engine::JournalFiles::kFirstEntryOffset;

// A file of any length as a region to read. What it lacks is zeros.
class PaddedFile final : public pmem::Region {
 public:
  PaddedFile(std::unique_ptr<pmem::File> file, uint64_t size)
      : file_(std::move(file)), size_(size) {}

  uint64_t size() const override { return size_; }
  absl::Status Read(uint64_t offset, std::span<char> out) override {
    FIRMLOG_ASSIGN_OR_RETURN(const size_t size, file_->Read(offset, out));
    std::ranges::fill(out.subspan(size), '\0');
    return absl::OkStatus();
  }

  absl::Status Write(uint64_t, std::string_view) override { return Barrier(); }
  absl::Status Zero(uint64_t, uint64_t) override { return Barrier(); }
  absl::Status Adopt(uint64_t, uint64_t) override { return Barrier(); }
  absl::Status Barrier() override {
    return absl::InternalError("the journal is open only for reading");
  }

 private:
  const std::unique_ptr<pmem::File> file_;
  const uint64_t size_;
};

// On `block`, recovery cannot erase what a torn wave left in the block of its
// last good entry, and later entries use those sequences again. Such a leftover
// comes after a good entry and a torn one of its own wave. `sequence` and
// `block_end` are those of the last intact entry before `offset`.
bool MayBeLeftover(const pmem::EntryHeader& entry, uint64_t offset,
                   uint64_t sequence, uint64_t block_end) {
  if (offset % pmem::kBlockBytes == 0 ||
      entry.sequence <= std::max(sequence + 1, entry.durable_sequence() + 2)) {
    return false;
  }
  const bool good_entry_is_intact =
      entry.durable_sequence() < sequence && offset < block_end;
  const bool good_entry_may_be_lost = entry.sequence > sequence + 2;
  return good_entry_is_intact || good_entry_may_be_lost;
}

// Whether entries follow the one at `offset` without a gap, out of its block or
// its wave. Then no recovery has dropped it. The next file is no evidence: its
// first entry may have the next sequence by chance.
absl::StatusOr<bool> GoesOn(pmem::PopLogReader& reader, uint64_t offset,
                            pmem::EntryHeader first) {
  const uint64_t block_end = pmem::AlignUp(offset + 1, pmem::kBlockBytes);
  for (pmem::EntryHeader last = first;
       offset < block_end &&
       last.durable_sequence() == first.durable_sequence();) {
    offset += pmem::AlignUp(last.size, pmem::kLineBytes);
    const uint64_t next = last.sequence + 1;
    FIRMLOG_ASSIGN_OR_RETURN(auto entry, reader.EntryAt(offset, next, next));
    if (!entry.has_value()) {
      offset = pmem::AlignUp(offset, pmem::kBlockBytes);
      FIRMLOG_ASSIGN_OR_RETURN(entry, reader.EntryAt(offset, next, next));
    }
    if (!entry.has_value()) return false;
    last = entry->header;
  }
  return true;
}

}  // namespace

JournalScan::JournalScan(pmem::Medium& medium, const engine::StoreFiles& store,
                         const engine::Control& control)
    : medium_(medium),
      store_(store),
      control_(control),
      file_bytes_(control.geometry.file_bytes),
      section_limit_(SectionOf(control.point.position) +
                     control.geometry.file_count),
      max_sequence_(control.point.sequence +
                    control.geometry.total_bytes() / pmem::kLineBytes) {}

absl::Status JournalScan::OpenFiles() {
  FIRMLOG_ASSIGN_OR_RETURN(
      const auto member,
      engine::ReplicaFile::Open(medium_, store_.journal_dir, store_.id));
  if (member != nullptr && member->marks().cut_end_position != 0) {
    max_sequence_ = member->marks().cut_after;
  }
  FIRMLOG_ASSIGN_OR_RETURN(const auto mark,
                           engine::Watermark::Read(medium_, store_));
  if (mark.has_value()) acknowledged_ = mark->committed;
  durable_ = std::min(acknowledged_, max_sequence_);
  for (uint64_t i = 0; i < control_.geometry.file_count; ++i) {
    const std::string path = store_.JournalPath(i);
    auto file = medium_.OpenFile(path, pmem::OpenMode::kRead);
    if (absl::IsNotFound(file.status())) {
      problems_.push_back(path + " is missing");
      regions_.emplace_back();
      stored_bytes_.push_back(0);
      continue;
    }
    FIRMLOG_RETURN_IF_ERROR(file.status());
    FIRMLOG_ASSIGN_OR_RETURN(const uint64_t size, medium_.FileSize(path));
    stored_bytes_.push_back(std::min(size, file_bytes_));
    regions_.push_back(
        std::make_unique<PaddedFile>(*std::move(file), file_bytes_));
    std::string header(sizeof(pmem::FileHeader), '\0');
    FIRMLOG_RETURN_IF_ERROR(regions_.back()->Read(0, header));
    FIRMLOG_ASSIGN_OR_RETURN(
        const bool labelled,
        pmem::HasLabel(
            header,
            pmem::RegionLabel(pmem::FileKind::kJournal, store_.id, i, size),
            path));
    // Its entries are read even so, since they have checksums of their own.
    if (size != file_bytes_ || !labelled) {
      problems_.push_back(path + " has the wrong header or size");
      used_paths_.insert(path);
    }
  }
  return absl::OkStatus();
}

absl::Status JournalScan::ForEachIntact(Visitor visit) {
  pmem::PopLogReader reader(control_.geometry.window_bytes, control_.salt);
  uint64_t sequence = control_.point.sequence;
  for (uint64_t section = SectionOf(control_.point.position);
       section < section_limit_; ++section) {
    pmem::Region* const region = RegionOf(section);
    if (region == nullptr) continue;
    const uint64_t base = section * file_bytes_;
    reader.MoveTo(*region, base);
    uint64_t offset =
        std::max(control_.point.position, base + kFirstEntry) - base;
    uint64_t last_block_end = pmem::AlignUp(offset, pmem::kBlockBytes);
    while (offset < StoredBytesOf(section)) {
      if (std::ranges::count(control_.cuts, base + offset) != 0) {
        offset = pmem::AlignUp(offset, pmem::kBlockBytes);
      }
      FIRMLOG_ASSIGN_OR_RETURN(
          auto entry, reader.EntryAt(offset, sequence + 1, max_sequence_));
      if (entry.has_value()) {
        durable_ = std::max(durable_, entry->header.durable_sequence());
      }
      if (entry.has_value() &&
          MayBeLeftover(entry->header, offset, sequence, last_block_end)) {
        FIRMLOG_ASSIGN_OR_RETURN(const bool kept,
                                 GoesOn(reader, offset, entry->header));
        entry.reset();
        if (kept) {
          FIRMLOG_ASSIGN_OR_RETURN(
              entry, reader.EntryAt(offset, sequence + 1, max_sequence_));
        }
      }
      if (!entry.has_value()) {
        offset += pmem::kLineBytes;
        continue;
      }
      FIRMLOG_ASSIGN_OR_RETURN(const bool more, visit(*entry, base + offset));
      if (!more) return absl::OkStatus();
      sequence = entry->header.sequence;
      offset += entry->padded_bytes();
      last_block_end = pmem::AlignUp(offset, pmem::kBlockBytes);
    }
  }
  return absl::OkStatus();
}

absl::Status JournalScan::Run(
    absl::FunctionRef<absl::Status(const pmem::Entry&)> on_entry,
    absl::FunctionRef<void(const Hole&)> on_hole) {
  FIRMLOG_RETURN_IF_ERROR(OpenFiles());
  // A first pass, for `durable_`.
  FIRMLOG_RETURN_IF_ERROR(
      ForEachIntact([](const pmem::Entry&, uint64_t) { return true; }));

  engine::JournalPoint tail = control_.point;
  const auto report_hole = [&](uint64_t end_sequence) -> absl::Status {
    if (end_sequence <= tail.sequence + 1) return absl::OkStatus();
    FIRMLOG_ASSIGN_OR_RETURN(const Hole hole, Examine(tail, end_sequence));
    on_hole(hole);
    used_paths_.insert(hole.path);
    return absl::OkStatus();
  };
  FIRMLOG_RETURN_IF_ERROR(ForEachIntact(
      [&](const pmem::Entry& entry, uint64_t position) -> absl::StatusOr<bool> {
        const uint64_t sequence = entry.header.sequence;
        // What follows a tear was never acknowledged.
        if (sequence > std::max(tail.sequence, durable_) + 1) return false;
        FIRMLOG_RETURN_IF_ERROR(report_hole(sequence));
        FIRMLOG_RETURN_IF_ERROR(on_entry(entry));
        tail = {position + entry.padded_bytes(), sequence};
        used_paths_.insert(PathOf(SectionOf(tail.position)));
        return true;
      }));
  FIRMLOG_RETURN_IF_ERROR(report_hole(durable_ + 1));

  // After a power cut the watermark may be behind, so it is no count.
  end_unknown_ = tail.sequence < acknowledged_;
  const uint64_t last = SectionOf(tail.position);
  for (uint64_t section = last; section < std::min(last + 2, section_limit_);
       ++section) {
    end_unknown_ |=
        control_.clean_shutdown == 0 && StoredBytesOf(section) < file_bytes_;
  }
  if (RegionOf(last) != nullptr) used_paths_.insert(PathOf(last));
  return absl::OkStatus();
}

// The damaged entry is right behind the last, or after a wave's padding, or at
// the start of the next file.
absl::StatusOr<Hole> JournalScan::Examine(engine::JournalPoint after,
                                          uint64_t next_sequence) {
  const uint64_t last = SectionOf(after.position);
  const uint64_t behind = after.position - last * file_bytes_;
  Hole hole{after.sequence + 1, next_sequence - after.sequence - 1,
            PathOf(last), behind};
  const uint64_t window = control_.geometry.window_bytes;
  pmem::PopLogReader reader(window, control_.salt);
  for (const auto& [section, offset] :
       {std::pair(last, behind),
        std::pair(last, pmem::AlignUp(behind, pmem::kBlockBytes)),
        std::pair(last + 1, kFirstEntry)}) {
    pmem::Region* const region = RegionOf(section);
    if (region == nullptr || offset >= region->size()) continue;
    reader.MoveTo(*region, section * file_bytes_);
    FIRMLOG_ASSIGN_OR_RETURN(const char* bytes,
                             reader.Fetch(offset, pmem::kLineBytes));
    const auto header = pmem::Load<pmem::EntryHeader>(bytes);
    if (header.sequence != hole.first_sequence) continue;
    hole.path = PathOf(section);
    hole.offset = offset;
    if (header.size < sizeof(header) ||
        header.size > std::min(window, region->size() - offset)) {
      break;
    }
    FIRMLOG_ASSIGN_OR_RETURN(bytes, reader.Fetch(offset, header.size));
    const auto entry = engine::DecodeEntry(pmem::Entry::At(bytes).payload);
    if (!entry.has_value()) break;
    const auto* const atomic = std::get_if<engine::AtomicEntry>(&*entry);
    hole.shared = atomic != nullptr && !atomic->is_lone_append();
    for (const engine::AppendEntry& append : engine::AppendsIn(*entry)) {
      // Too many lost LSNs do less harm than too few, which would be used
      // again.
      hole.appends.emplace_back(append.fields).record_count =
          std::max<uint32_t>(append.fields.record_count,
                             CheckBatch(append.records, RecordRules::kStored)
                                 .value_or(BatchShape{})
                                 .records);
    }
    break;
  }
  return hole;
}

}  // namespace firmlog::tools
