#include "server/engine/journal/journal.h"

#include <algorithm>

#include "pmem/check.h"

namespace firmlog::engine {
namespace {

uint64_t CheckpointHeadroom(const JournalGeometry& geometry) {
  // Recovery replays about this much, however large the journal is.
  constexpr uint64_t kMaxBytesBetweenCheckpoints = uint64_t{128} << 20;
  return geometry.file_count -
         std::min<uint64_t>((geometry.file_count - 1) / 2,
                            kMaxBytesBetweenCheckpoints / geometry.file_bytes);
}

}  // namespace

Journal::Journal(JournalFiles files, const Control& control, JournalPoint tail,
                 pmem::Mapping buffer, size_t buffer_bytes)
    : files_(std::move(files)),
      max_payload_bytes_(
          std::min<uint64_t>(
              geometry().window_bytes,
              geometry().file_bytes - JournalFiles::kFirstEntryOffset) -
          sizeof(pmem::EntryHeader)),
      checkpoint_headroom_(CheckpointHeadroom(geometry())),
      writer_({.unit_bytes = files_.unit_bytes(),
               .window_bytes = geometry().window_bytes,
               .buffer_bytes = buffer_bytes,
               .salt = control.salt,
               .epoch = control.epoch,
               .durable_sequence = tail.sequence},
              std::move(buffer)),
      section_(files_.SectionOf(tail.position)),
      committed_sequence_(tail.sequence),
      committed_position_(tail.position),
      prepared_limit_(section_ + 1) {
  const uint64_t base = files_.Base(section_);
  writer_.MoveTo(files_.region(section_), base,
                 pmem::AlignUp(tail.position - base, files_.unit_bytes()));
  Release(control.point);
}

Room Journal::MakeRoomSlowly(size_t payload_bytes, Priority priority) {
  const bool rolls = !writer_.FitsRegion(payload_bytes);
  const uint64_t section = section_ + (rolls ? 1 : 0);
  const uint64_t limit = section_limit_.load();
  if (section >= limit) return Room::kAfterCheckpoint;
  if (section + 1 == limit && priority != Priority::kReclaim) {
    const bool past_half = !rolls && writer_.position() - files_.Base(section) >
                                         geometry().file_bytes / 2;
    if (priority == Priority::kAppend || past_half) {
      return Room::kAfterCheckpoint;
    }
  }
  if (rolls) {
    // A wave stays within one file, and so does what recovery must zero.
    if (wave_bytes() != 0 || section >= prepared_limit_.load()) {
      return Room::kSoon;
    }
    section_ = section;
    writer_.MoveTo(files_.region(section), files_.Base(section),
                   JournalFiles::kFirstEntryOffset);
  }
  return FitsMemory(payload_bytes) ? Room::kNow : Room::kSoon;
}

void Journal::MarkDurable(const Wave& wave) {
  writer_.MarkDurable(wave);
  durable_buffered_ = wave.buffered_end;
  committed_position_.store(writer_.position(), std::memory_order_relaxed);
}

uint64_t Journal::CommitThrough(uint64_t sequence) {
  const uint64_t begin = committed_buffered_.load();
  std::string_view entries = writer_.Buffered(begin, durable_buffered_);
  if (sequence < durable_sequence()) {
    std::string_view rest = entries;
    for (uint64_t at = committed_sequence(); at < sequence; ++at) {
      pmem::TakeEntry(rest);
    }
    entries.remove_suffix(rest.size());
  }
  // First, so that it covers whatever the archive has seen.
  committed_sequence_.store(sequence, std::memory_order_release);
  committed_buffered_.store(begin + entries.size(), std::memory_order_release);
  return begin + entries.size();
}

void Journal::Uncommit(std::string_view entries, uint64_t count) {
  writer_.Preload(entries);
  durable_buffered_ = writer_.buffered_end();
  committed_sequence_ -= count;
}

uint64_t Journal::used_bytes() const {
  const uint64_t released = released_position_.load();
  return std::max(committed_position_.load(), released) - released;
}

void Journal::Release(JournalPoint point) {
  const uint64_t limit = files_.SectionLimit(point.position);
  released_position_.store(point.position);
  // On `block` the checksum alone tells an old entry from a new one.
  if (!byte_addressable()) prepared_limit_.store(limit);
  section_limit_.store(limit);
}

absl::StatusOr<bool> Journal::PrepareFile() {
  const uint64_t section = prepared_limit_.load();
  if (section >= section_limit_.load()) return false;
  pmem::Region& region = files_.region(section);
  FIRMLOG_RETURN_IF_ERROR(
      region.Zero(JournalFiles::kFirstEntryOffset,
                  region.size() - JournalFiles::kFirstEntryOffset));
  FIRMLOG_RETURN_IF_ERROR(region.Barrier());
  prepared_limit_.store(section + 1);
  return true;
}

}  // namespace firmlog::engine
