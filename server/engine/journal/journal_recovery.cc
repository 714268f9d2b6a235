#include "server/engine/journal/journal_recovery.h"

#include <algorithm>
#include <bit>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "pmem/check.h"
#include "server/engine/base/errors.h"

namespace firmlog::engine {
namespace {

enum class Finding : uint8_t { kEnd, kDamagedEntry, kStaleControl };

// What it means that the entry after the last one replayed was not found.
struct RecoveryCase {
  bool clean_shutdown;
  bool replayed;        // Some entry followed the checkpoint.
  bool marked_durable;  // An intact entry says so of the missing one.
  Finding finding;
};

constexpr std::array<RecoveryCase, 8> kRecoveryCases = {{
    // A clean stop.
    {true, false, false, Finding::kEnd},
    // A crash. Whatever follows is the one unsynced wave: a torn tail.
    {false, false, false, Finding::kEnd},
    {false, true, false, Finding::kEnd},
    // The missing entry was durable, and may have been acknowledged.
    {false, false, true, Finding::kDamagedEntry},
    {false, true, true, Finding::kDamagedEntry},
    // Impossible: the mark is cleared, durably, before anything is appended.
    {true, true, false, Finding::kStaleControl},
    {true, false, true, Finding::kStaleControl},
    {true, true, true, Finding::kStaleControl},
}};

// Beyond the tail's file and the next, only this much of each is searched.
constexpr uint64_t kFarSearchBytes = 256 << 10;

}  // namespace

JournalRecovery::JournalRecovery(const JournalFiles& files,
                                 const Control& control, State& state)
    : files_(files),
      control_(control),
      section_limit_(files.SectionLimit(control.point.position)),
      state_(state),
      reader_(files.geometry().window_bytes, control.salt),
      tail_(control.point) {}

absl::Status JournalRecovery::Replay(Sink sink) {
  FIRMLOG_RETURN_IF_ERROR(ReplayToEnd(sink));
  if (cut_.has_value()) {
    tail_is_damaged_ = tail_.sequence < cut_->sequence;
    return absl::OkStatus();
  }
  FIRMLOG_ASSIGN_OR_RETURN(const Remains remains, SearchPastTail());
  FIRMLOG_ASSIGN_OR_RETURN(const bool remnant, HasEntryRemnant());
  tail_is_damaged_ = control_.clean_shutdown == 0 && (remains.any || remnant);
  const auto* const match =
      std::ranges::find_if(kRecoveryCases, [&](const RecoveryCase& row) {
        return row.clean_shutdown == (control_.clean_shutdown != 0) &&
               row.replayed == (tail_.sequence > control_.point.sequence) &&
               row.marked_durable ==
                   (remains.durable_sequence > tail_.sequence);
      });
  switch (match->finding) {
    case Finding::kEnd:
      break;
    case Finding::kDamagedEntry:
      return ReportDamage(remains);
    case Finding::kStaleControl:
      return absl::DataLossError(absl::StrFormat(
          "corrupt: the control file is older than %s, which goes on past its "
          "clean shutdown",
          files_.path(files_.SectionOf(tail_.position))));
  }
  return absl::OkStatus();
}

// The next entry is right behind the last, or after a wave's padding, or at
// the start of the next file. Its sequence number tells which.
std::vector<JournalRecovery::Place> JournalRecovery::PlacesAfterTail() const {
  const uint64_t section = files_.SectionOf(tail_.position);
  uint64_t offset = tail_.position - files_.Base(section);
  if (std::ranges::count(control_.cuts, tail_.position) != 0) {
    offset = pmem::AlignUp(offset, pmem::kBlockBytes);
  }
  std::vector<Place> places = {
      {section, offset}, {section, pmem::AlignUp(offset, pmem::kBlockBytes)}};
  if (section + 1 < section_limit_) {
    places.push_back({section + 1, JournalFiles::kFirstEntryOffset});
  }
  return places;
}

void JournalRecovery::Visit(uint64_t section) {
  if (std::exchange(reader_section_, section) != section) {
    reader_.MoveTo(files_.region(section), files_.Base(section));
  }
}

absl::Status JournalRecovery::ReplayToEnd(Sink sink) {
  for (bool found = true; found;) {
    found = false;
    const uint64_t sequence = tail_.sequence + 1;
    if (cut_.has_value() && sequence > cut_->sequence) break;
    for (const Place place : PlacesAfterTail()) {
      Visit(place.section);
      FIRMLOG_ASSIGN_OR_RETURN(
          const auto entry, reader_.EntryAt(place.offset, sequence, sequence));
      if (!entry.has_value()) continue;
      if (!state_.Replay(entry->payload)) {
        return absl::DataLossError(absl::StrFormat(
            "corrupt: journal entry %d, at byte %d of %s, does not follow from "
            "the state before it",
            sequence, place.offset, files_.path(place.section)));
      }
      state_.NoteEpoch({entry->header.epoch, sequence});
      sink(*entry);
      tail_ = {
          files_.Base(place.section) + place.offset + entry->padded_bytes(),
          sequence};
      found = true;
      break;
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<JournalRecovery::Remains> JournalRecovery::SearchPastTail() {
  Remains remains;
  absl::flat_hash_set<uint64_t> logs_seen;
  const uint64_t max_sequence =
      tail_.sequence + files_.geometry().total_bytes() / pmem::kLineBytes;
  const Place start = PlacesAfterTail().front();
  for (uint64_t section = start.section; section < section_limit_; ++section) {
    Visit(section);
    uint64_t offset = section == start.section
                          ? start.offset
                          : JournalFiles::kFirstEntryOffset;
    const bool near =
        control_.clean_shutdown == 0 && section <= start.section + 1;
    const uint64_t file_bytes = files_.geometry().file_bytes;
    const uint64_t end =
        near ? file_bytes : std::min(file_bytes, offset + kFarSearchBytes);
    while (offset < end) {
      FIRMLOG_ASSIGN_OR_RETURN(
          const auto entry,
          reader_.EntryAt(offset, tail_.sequence + 1, max_sequence));
      offset += entry.has_value() ? entry->padded_bytes() : pmem::kLineBytes;
      if (!entry.has_value()) continue;
      remains.any = true;
      remains.durable_sequence =
          std::max(remains.durable_sequence, entry->header.durable_sequence());
      const std::optional<Entry> decoded = DecodeEntry(entry->payload);
      if (!decoded.has_value()) continue;
      for (const AppendEntry& append : AppendsIn(*decoded)) {
        if (logs_seen.insert(append.fields.log_id).second) {
          remains.appends.push_back(append.fields);
        }
      }
    }
  }
  return remains;
}

// A header that names the next entry, or would but for one bit.
absl::StatusOr<bool> JournalRecovery::HasEntryRemnant() {
  for (const Place place : PlacesAfterTail()) {
    if (place.offset >= files_.geometry().file_bytes) continue;
    Visit(place.section);
    FIRMLOG_ASSIGN_OR_RETURN(const char* line,
                             reader_.Fetch(place.offset, pmem::kLineBytes));
    const auto header = pmem::Load<pmem::EntryHeader>(line);
    if (header.size != 0 &&
        std::popcount(header.sequence ^ (tail_.sequence + 1)) <= 1) {
      return true;
    }
  }
  return false;
}

absl::Status JournalRecovery::ReportDamage(const Remains& remains) {
  // A later append to a log shows where the log's gap ends.
  std::vector<AppendFields> resumptions = remains.appends;
  // For a log with none, the damaged entry may still say what it held.
  const std::vector<Place> places = PlacesAfterTail();
  Place damaged = places.front();
  for (const Place place : places) {
    if (place.offset >= files_.geometry().file_bytes) continue;
    Visit(place.section);
    FIRMLOG_ASSIGN_OR_RETURN(const char* line,
                             reader_.Fetch(place.offset, pmem::kLineBytes));
    if (pmem::Load<pmem::EntryHeader>(line).sequence != tail_.sequence + 1) {
      continue;
    }
    damaged = place;
    auto fields = pmem::Load<AppendFields>(line + sizeof(pmem::EntryHeader));
    constexpr size_t kFirstPart =
        sizeof(pmem::EntryHeader) + sizeof(AtomicFields) + sizeof(PartSize);
    if (fields.type == EntryType::kAtomic &&
        place.offset + 2 * pmem::kLineBytes <= files_.geometry().file_bytes) {
      FIRMLOG_ASSIGN_OR_RETURN(
          line, reader_.Fetch(place.offset, 2 * pmem::kLineBytes));
      fields = pmem::Load<AppendFields>(line + kFirstPart);
    }
    fields.first_lsn += fields.record_count;
    if (fields.type == EntryType::kAppend &&
        std::ranges::count(resumptions, fields.log_id, &AppendFields::log_id) ==
            0) {
      resumptions.push_back(fields);
    }
  }

  constexpr int kMaxRangesShown = 10;
  ErrorDetail detail{.reason = Reason::kCorrupt};
  std::string ranges;
  int range_count = 0;
  for (const AppendFields& resumption : resumptions) {
    const State::Log* const log = state_.FindById(resumption.log_id);
    if (log == nullptr) continue;
    const LogRow& row = state_.Row(*log);
    if (resumption.first_lsn <= row.end.lsn) continue;
    if (range_count == 0) {
      detail.actual = row.end.lsn;
      detail.actual_end = resumption.first_lsn;
    }
    if (++range_count > kMaxRangesShown) continue;
    absl::StrAppendFormat(
        &ranges, "%s, ",
        DescribeRange(row.name.view(), row.end.lsn, resumption.first_lsn));
  }
  if (range_count > kMaxRangesShown) {
    absl::StrAppendFormat(&ranges, "%d more logs, ",
                          range_count - kMaxRangesShown);
  }
  return MakeError(
      detail,
      absl::StrFormat(
          "corrupt: %sjournal entry %d: it is damaged near byte %d of %s, "
          "and later entries show that it was durable",
          ranges, tail_.sequence + 1, damaged.offset,
          files_.path(damaged.section)));
}

absl::Status JournalRecovery::Seal(Sink sink) {
  if (cut_.has_value()) FIRMLOG_RETURN_IF_ERROR(EraseCut());
  // On `block`, a torn entry's head may stay behind in a block that must not be
  // rewritten. Zeroing the rest can complete it, so look again.
  for (uint64_t erased_after = 0; erased_after != tail_.position;) {
    erased_after = tail_.position;
    FIRMLOG_RETURN_IF_ERROR(EraseAfterTail());
    reader_section_.reset();
    FIRMLOG_RETURN_IF_ERROR(ReplayToEnd(sink));
  }
  return absl::OkStatus();
}

absl::Status JournalRecovery::EraseCut() {
  const uint64_t unit = files_.unit_bytes();
  const uint64_t end = pmem::AlignUp(cut_.value_or(tail_).position, unit);
  for (uint64_t at = pmem::AlignUp(tail_.position, unit); at < end;) {
    const uint64_t section = files_.SectionOf(at + 1);
    const uint64_t base = files_.Base(section);
    const uint64_t from = std::max(at - base, JournalFiles::kFirstEntryOffset);
    at = std::min(end, files_.Base(section + 1));
    pmem::Region& region = files_.region(section);
    FIRMLOG_RETURN_IF_ERROR(region.Zero(from, at - base - from));
    FIRMLOG_RETURN_IF_ERROR(region.Barrier());
  }
  return absl::OkStatus();
}

absl::StatusOr<decltype(Control::cuts)> JournalRecovery::Cuts() const {
  decltype(Control::cuts) cuts{};
  size_t count = 0;
  for (const uint64_t position : control_.cuts) {
    if (position >= control_.point.position && position <= tail_.position) {
      cuts[count++] = position;
    }
  }
  if (!cut_.has_value() || tail_.position % files_.unit_bytes() == 0 ||
      std::ranges::count(cuts, tail_.position) != 0) {
    return cuts;
  }
  if (count == cuts.size()) {
    return absl::DataLossError(
        "this member's journal was cut too often between two checkpoints: "
        "empty its directories, and it will be seeded again");
  }
  cuts[count] = tail_.position;
  return cuts;
}

absl::Status JournalRecovery::EraseAfterTail() {
  const uint64_t window = files_.geometry().window_bytes;
  const uint64_t file_bytes = files_.geometry().file_bytes;
  const Place tail = PlacesAfterTail().front();
  const uint64_t end = pmem::AlignUp(tail.offset, files_.unit_bytes());

  // After a process crash the last wave may be visible without being durable.
  pmem::Region& region = files_.region(tail.section);
  const uint64_t begin = end - std::min(end, window);
  FIRMLOG_RETURN_IF_ERROR(region.Adopt(begin, end - begin));
  // Unconditionally: zeros that read back may not be durable either. Counting
  // bits needs the whole rest of the file zero, whoever wrote it last.
  const uint64_t rest = file_bytes - end;
  const uint64_t erased = files_.byte_addressable()
                              ? rest
                              : std::min(rest, window + pmem::kBlockBytes);
  FIRMLOG_RETURN_IF_ERROR(region.Zero(end, erased));
  FIRMLOG_RETURN_IF_ERROR(region.Barrier());

  // The torn wave may instead have opened the next file.
  if (tail.section + 1 >= section_limit_) return absl::OkStatus();
  pmem::Region& next = files_.region(tail.section + 1);
  FIRMLOG_RETURN_IF_ERROR(next.Zero(
      JournalFiles::kFirstEntryOffset,
      std::min(window, file_bytes - JournalFiles::kFirstEntryOffset)));
  return next.Barrier();
}

}  // namespace firmlog::engine
