// The files of a store, and the snapshots that make them.

#include <algorithm>
#include <bit>

#include "absl/strings/str_join.h"
#include "pmem/digest.h"
#include "pmem/poplog_format.h"
#include "server/engine/format/archive_format.h"
#include "server/engine/snapshot/snapshot.h"
#include "server/tools/repair.h"
#include "tests/fuzz/sample_store.h"
#include "tests/fuzz/target.h"

namespace firmlog::fuzz {
namespace {

constexpr const char* kControlPath = "/data/journal/control";

// An input's first byte holds these.
constexpr uint8_t kOnBlock = 1;
constexpr uint8_t kUnsealed = 2;
constexpr uint8_t kRepaired = 4;

size_t UnitFor(uint8_t flags) {
  return (flags & kOnBlock) != 0 ? pmem::kBlockBytes : pmem::kLineBytes;
}

void Overlay(std::string_view bytes, size_t at, std::string& file) {
  at = std::min(at, file.size());
  bytes.copy(file.data() + at, file.size() - at);
}

bool RunImage(uint8_t flags, const test::Image& image) {
  test::LooseStore store(UnitFor(flags), image);
  store.medium.SetFreeBytes(kFreeBytes);
  if ((flags & kRepaired) != 0) {
    tools::Repair(store.medium, store.options, store.tuning).IgnoreError();
  }
  return OpenAndExercise(store);
}

std::vector<std::string> WithEachFlag(const std::string& body) {
  return {'\0' + body, char{kOnBlock} + body, char{kRepaired} + body};
}

// The journal: flags, then a part for each entry, of a kind and its bytes.

enum EntryKind : uint8_t { kSealed, kNewEpoch, kSkipped, kRaw, kKinds };

std::vector<std::string> JournalSeeds() {
  std::string body;
  for (const std::string& payload : TheSample().payloads) {
    AddPart(char{kSealed} + payload, body);
  }
  return WithEachFlag(body);
}

bool RunJournal(std::string_view input) {
  const auto flags = Take<uint8_t>(input);
  const engine::Control& control = TheSample().control;
  std::string entries;
  pmem::EntryHeader last{.unfenced = 1,
                         .sequence = control.point.sequence,
                         .epoch = control.epoch};
  while (!input.empty()) {
    std::string_view payload = TakePart(input);
    const int kind = Take<uint8_t>(payload) % kKinds;
    ++last.sequence;
    last.epoch += kind == kNewEpoch ? 1 : 0;
    pmem::EntryHeader header = last;
    header.size = sizeof(header) + payload.size();
    std::string entry = kind == kRaw ? "" : std::string(pmem::BytesOf(header));
    entry += payload;
    entry.resize(pmem::AlignUp(entry.size(), pmem::kLineBytes));
    if (kind < kSkipped) {
      pmem::SealHeader(header, entry.data(),
                       pmem::EntrySeed(control.salt, control.point.position +
                                                         entries.size()));
      pmem::Store(header, entry.data());
    }
    entries += entry;
  }
  test::Image image = TheSample().image;
  Overlay(entries, control.point.position, image["/data/journal/journal-000"]);
  return RunImage(flags, image);
}

// The archive, with its index of stamps: flags, then one file.

void SealArchive(std::string& file) {
  const uint64_t salt = TheSample().archive_salt;
  const engine::BlockLayout layout(test::TinyTuning().archive_block_bytes);
  std::string stream(layout.StreamBytes(file.size()), '\0');
  for (size_t i = 0; i < stream.size(); ++i) stream[i] = file[layout.Place(i)];

  constexpr size_t kPrefix = engine::kFramePrefixBytes;
  for (engine::Position at{.lsn = 1};
       at.offset + kPrefix + kRecordWordBytes <= stream.size(); ++at.lsn) {
    char* const frame = &stream[at.offset];
    const auto word = pmem::Load<uint32_t>(frame + kPrefix);
    const size_t size = kRecordWordBytes + (word & kRecordSizeMask) +
                        ((word & kRecordHasKey) ? sizeof(engine::KeyLink) : 0);
    if (at.offset + kPrefix + size > stream.size()) break;
    const auto time = pmem::Load<int64_t>(frame + sizeof(uint32_t));
    pmem::Store(pmem::Crc32c(engine::FrameSeed(salt, at, time),
                             {frame + kPrefix, size}),
                frame);
    at.offset += kPrefix + size;
  }

  for (size_t i = 0; i < stream.size(); ++i) file[layout.Place(i)] = stream[i];
  for (size_t i = 0; i < stream.size(); i += layout.stream_bytes_per_block()) {
    auto stamp = pmem::Load<engine::Stamp>(&file[layout.StampPlace(i)]);
    stamp.crc = engine::StampCrc(salt, i, stamp);
    pmem::Store(stamp, &file[layout.StampPlace(i)]);
  }
}

std::vector<std::string> ArchiveSeeds() {
  return WithEachFlag(TheSample().image.at(TheSample().archive_path));
}

bool RunArchive(std::string_view input) {
  const auto flags = Take<uint8_t>(input);
  test::Image image = TheSample().image;
  std::string& file = image[TheSample().archive_path];
  // Another size is refused before anything is parsed.
  Overlay(input, 0, file);
  if ((flags & kUnsealed) == 0) SealArchive(file);
  return RunImage(flags, image);
}

// The state: flags, a page's number, and its bytes after the first line.

using Pages = std::vector<std::unique_ptr<pmem::Page>>;

std::unique_ptr<pmem::PageStore> OpenPages(test::LooseStore& store,
                                           Pages& pages) {
  return *pmem::PageStore::Open(store.medium, "/data/journal", TheSample().id,
                                store.tuning.pages, TheSample().control.pages,
                                pages);
}

void WriteControl(test::LooseStore& store, const engine::Control& control) {
  FIRMLOG_CHECK(
      pmem::ControlBlock::Open(store.medium, kControlPath, TheSample().id)
          ->Write(std::bit_cast<pmem::ControlBlock::Value>(control))
          .ok());
}

std::vector<std::string> PageSeeds() {
  test::LooseStore store(pmem::kLineBytes, TheSample().image);
  Pages pages;
  OpenPages(store, pages);
  std::vector<std::string> seeds;
  for (const auto& page : pages) {
    std::string bytes(page->bytes.begin() + pmem::kLineBytes,
                      page->bytes.end());
    bytes.resize(bytes.find_last_not_of('\0') + 1);
    seeds.push_back(std::string{'\0', static_cast<char>(seeds.size())} + bytes);
  }
  return seeds;
}

bool RunPages(std::string_view input) {
  const auto flags = Take<uint8_t>(input);
  test::LooseStore store(pmem::kLineBytes, TheSample().image);
  Pages pages;
  const auto page_store = OpenPages(store, pages);
  pmem::Page page{};
  const pmem::PageChange change{
      static_cast<uint32_t>(Take<uint8_t>(input) % (pages.size() + 1)),
      ~uint64_t{0}, &page};
  input.copy(page.bytes.data() + pmem::kLineBytes,
             page.bytes.size() - pmem::kLineBytes);
  FIRMLOG_CHECK(page_store->Settle().ok() && page_store->Reserve(1).ok());
  engine::Control control = TheSample().control;
  control.pages = *page_store->Stage({&change, 1});
  WriteControl(store, control);
  return RunImage(flags & kOnBlock, test::ImageOf(store.medium));
}

// The control block: flags, then parts with its value, the micro-log that it
// names, the identity's label, and the words of its failure-atomic form.

constexpr size_t kFamPlace = 3 * pmem::kBlockBytes;

std::vector<std::string> ControlSeeds() {
  const auto& [image, id, control, payloads, path, salt] = TheSample();
  std::string body;
  AddPart(pmem::BytesOf(control), body);
  AddPart(image.at("/data/journal/micro-log")
              .substr(pmem::kBlockBytes, control.pages.micro_log_bytes),
          body);
  AddPart(image.at("/data/store").substr(offsetof(pmem::FileHeader, label)),
          body);
  std::vector<std::string> seeds = WithEachFlag(body);
  AddPart(image.at(kControlPath).substr(kFamPlace, 512), body);
  seeds.push_back('\0' + body);
  return seeds;
}

bool RunControl(std::string_view input) {
  const auto flags = Take<uint8_t>(input);
  std::string_view part = TakePart(input);
  auto control = Take<engine::Control>(part);
  test::LooseStore store(pmem::kLineBytes, TheSample().image);
  std::string micro_log = store.medium.Contents("/data/journal/micro-log");
  Overlay(TakePart(input), pmem::kBlockBytes, micro_log);
  control.pages.micro_log_crc = pmem::Crc32c(
      0, micro_log.substr(pmem::kBlockBytes, control.pages.micro_log_bytes));
  WriteControl(store, control);

  test::Image image = test::ImageOf(store.medium);
  image["/data/journal/micro-log"] = micro_log;
  part = TakePart(input);
  image["/data/store"] =
      pmem::BytesOf(pmem::MakeFileHeader(Take<pmem::FileLabel>(part)));
  Overlay(TakePart(input), kFamPlace, image[kControlPath]);
  return RunImage(flags, image);
}

// A snapshot: see ChunksOf().

std::vector<std::string> SnapshotSeeds() {
  test::LooseStore store(pmem::kLineBytes, TheSample().image);
  FIRMLOG_CHECK(store.Open().ok());
  return {absl::StrJoin(ChunksOf(**store.engine->TakeSnapshot()), "")};
}

bool RunSnapshot(std::string_view input) {
  test::LooseStore store(pmem::kLineBytes, {});
  return Install(input, {}, store) && OpenAndExercise(store);
}

}  // namespace

const Target kJournal = {"journal", JournalSeeds, RunJournal};
const Target kArchive = {"archive", ArchiveSeeds, RunArchive};
const Target kPages = {"pages", PageSeeds, RunPages};
const Target kControl = {"control", ControlSeeds, RunControl};
const Target kSnapshot = {"snapshot", SnapshotSeeds, RunSnapshot};

}  // namespace firmlog::fuzz
