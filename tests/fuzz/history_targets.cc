// Compressed segments, stubs, and the chunks of a snapshot that carry them.

#include <zstd.h>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "server/engine/format/object_names.h"
#include "server/tools/repair.h"
#include "tests/engine/simulated_bucket.h"
#include "tests/fuzz/sample_store.h"
#include "tests/fuzz/target.h"

namespace firmlog::fuzz {
namespace history {
namespace {

using engine::ChunkRow;
using engine::ChunkTable;
using engine::Form;

// An input's first byte holds these.
constexpr uint8_t kAsStored = 1;   // Its chunks are zstd's frames already.
constexpr uint8_t kOwnPlaces = 2;  // Its rows' places are kept.
constexpr uint8_t kRepairs = 4;
constexpr uint8_t kHolds = 8;  // The receiver has the compressed files.

// It compresses, and tiers to a bucket of its own.
struct TieredStore {
  explicit TieredStore(const test::Image& image)
      : store(pmem::kLineBytes, image) {
    store.medium.SetFreeBytes(kFreeBytes);
    store.options.compress = true;
    store.options.seal_rules = {{std::chrono::seconds(1)}};
    store.options.tier = bucket.Options();
    store.tuning.chunk_bytes = 700;
  }

  test::SimulatedBucket bucket;
  test::LooseStore store;
};

// The sample, once the log "keyed" has a compressed file and a stub.
struct History {
  test::Image image;
  std::map<std::string, std::string> objects;
  std::string compressed_path;
  std::string stub_path;
  engine::SegmentId segment;
  engine::Holdings holdings;
  std::string chunks_before_files;           // Of a snapshot.
  std::vector<std::string> chunks_of_files;  // For each kind of receiver.
};

void AddOtherKindsOfRecord(const test::LooseStore& store) {
  test::OwnedAppend append("keyed", {{{"a", "two\nlines", 5}, {"", "", -1}}});
  std::string packed(append.records);
  const std::vector<NullableHeader> headers = {{"type", "paid"}, {"null", {}}};
  FIRMLOG_CHECK(PackRecord({.key = "b", .headers = headers}, packed).ok());
  append.records = packed;
  append.rules = RecordRules::kStored;
  append.SubmitTo(*store.engine);
  while (!append.done()) store.core->Pump();
  FIRMLOG_CHECK(append.status.ok());
}

History MakeHistory() {
  TieredStore tiered(TheSample().image);
  test::LooseStore& store = tiered.store;
  store.options.tier.keep_local = std::chrono::hours(1);
  FIRMLOG_CHECK(store.Open().ok());
  AddOtherKindsOfRecord(store);
  Tend(store);
  const engine::Archive& archive = store.core->archive();
  const engine::LogView keyed = *archive.catalog().View("keyed");
  History history{.objects = tiered.bucket.objects,
                  .segment = {keyed.id, keyed.first}};
  history.compressed_path =
      archive.segments().PathOf(history.segment, Form::kCompressed);
  history.stub_path = archive.segments().PathOf(history.segment, Form::kStub);
  history.holdings = *store.engine->ListHoldings(10);

  const auto add_snapshot = [&](uint8_t flags, Form last_form) {
    std::span<const engine::HeldSegment> held;
    if (flags == kHolds) held = history.holdings.files;
    const auto snapshot = *store.engine->TakeSnapshot(held, last_form);
    const std::vector<std::string> chunks = ChunksOf(*snapshot);
    const auto files =
        chunks.end() - static_cast<ptrdiff_t>(snapshot->info().file_count);
    history.chunks_before_files = absl::StrJoin(chunks.begin(), files, "");
    history.chunks_of_files.push_back(static_cast<char>(flags) +
                                      absl::StrJoin(files, chunks.end(), ""));
  };
  add_snapshot(0, Form::kCompressed);
  add_snapshot(0, Form::kStub);
  add_snapshot(kHolds, Form::kStub);
  store.Stop();
  history.image = test::ImageOf(store.medium);
  return history;
}

const History& TheHistory() {
  static const History* const history = new History(MakeHistory());
  return *history;
}

// A compressed file: flags, TableFields, and a part with its rows; then for
// each chunk a part with its notes, and one with its text.

std::string Unpacked(std::string_view frame) {
  std::string bytes(ZSTD_getFrameContentSize(frame.data(), frame.size()), '\0');
  ZSTD_decompress(bytes.data(), bytes.size(), frame.data(), frame.size());
  return bytes;
}

std::string Packed(std::string_view bytes) {
  std::string frame(ZSTD_compressBound(bytes.size()), '\0');
  frame.resize(
      ZSTD_compress(frame.data(), frame.size(), bytes.data(), bytes.size(), 1));
  return frame;
}

std::vector<std::string> CompressedSeeds() {
  const std::string_view file =
      TheHistory().image.at(TheHistory().compressed_path);
  const ChunkTable table = *engine::TableOfIntact(file);
  std::string rows;
  for (const ChunkRow& row : table.rows) rows += pmem::BytesOf(row);
  std::vector<std::string> seeds;
  for (const uint8_t flags : {uint8_t{0}, kAsStored, kOwnPlaces, kRepairs}) {
    std::string& seed = seeds.emplace_back(1, static_cast<char>(flags));
    AddPart(rows, seed.append(pmem::BytesOf(table.fields)));
    for (size_t i = 0; i < table.chunk_count(); ++i) {
      const std::string_view chunk =
          file.substr(table.rows[i].place, table.ChunkBytes(i));
      const size_t notes =
          ZSTD_findFrameCompressedSize(chunk.data(), chunk.size());
      for (const std::string_view frame :
           {chunk.substr(0, notes), chunk.substr(notes)})
        AddPart(flags == kAsStored ? std::string(frame) : Unpacked(frame),
                seed);
    }
  }
  return seeds;
}

// Takes them off `input`, and gives each row the checksum of its chunk.
ChunkTable TakeTable(uint8_t flags, std::string_view& input,
                     std::string& chunks) {
  ChunkTable table{Take<engine::TableFields>(input)};
  std::string_view rows = TakePart(input);
  do {
    table.rows.push_back(Take<ChunkRow>(rows));
  } while (!rows.empty());
  const uint32_t first_place = ChunkTable::FirstPlace(table.chunk_count());
  for (ChunkRow& row : table.rows) {
    if ((flags & kOwnPlaces) == 0) row.place = first_place + chunks.size();
    for (int part = 0; part < 2 && &row != &table.rows.back(); ++part) {
      const std::string_view bytes = TakePart(input);
      chunks += (flags & kAsStored) != 0 ? std::string(bytes) : Packed(bytes);
    }
  }
  for (size_t i = 0; i < table.chunk_count(); ++i) {
    const size_t at =
        std::min<size_t>(table.rows[i].place - first_place, chunks.size());
    table.rows[i].crc = pmem::Crc32c(
        0, std::string_view(chunks).substr(at, table.ChunkBytes(i)));
  }
  return table;
}

// With `as_stub`, the file is an object. Parts with its name and its endpoint
// may follow; without a name, it gets the right one.
bool RunSegment(bool as_stub, std::string_view input) {
  const History& history = TheHistory();
  const auto flags = Take<uint8_t>(input);
  std::string chunks;
  ChunkTable table = TakeTable(flags, input, chunks);
  test::Image image = history.image;
  const std::string stub = image.extract(history.stub_path).mapped();
  const std::string header = stub.substr(0, sizeof(pmem::FileHeader));
  const std::string file = table.EncodeFile(header, chunks);
  if (as_stub) {
    table.object = TakePart(input);
    table.endpoint = TakePart(input);
    if (table.object.empty()) {
      table.object = engine::NameOfObject(
          engine::HomeIn(engine::TableOfIntact(stub)->object),
          history.segment.log_id, table, engine::ObjectHash(file));
    }
    image.erase(history.compressed_path);
    image[history.stub_path] = table.EncodeFile(header, "");
  } else {
    image[history.compressed_path] = file;
  }
  TieredStore tiered(image);
  tiered.bucket.objects = history.objects;
  if (as_stub) tiered.bucket.objects[table.object] = file;
  test::LooseStore& store = tiered.store;
  if ((flags & kRepairs) != 0)
    tools::Repair(store.medium, store.options, store.tuning).IgnoreError();
  return OpenAndExercise(store);
}

std::vector<std::string> StubSeeds() {
  std::vector<std::string> seeds = CompressedSeeds();
  // One that has to be adopted.
  std::string named = seeds.front();
  std::string name =
      engine::TableOfIntact(TheHistory().image.at(TheHistory().stub_path))
          ->object;
  AddPart(name.insert(name.find("bucket"), "other-"), named);
  AddPart("http://127.0.0.1:1", named);
  seeds.push_back(named);
  return seeds;
}

// Whole files: flags, then a snapshot's chunks from its first file on.

bool RunWholeFiles(std::string_view input) {
  const History& history = TheHistory();
  const bool holds = (Take<uint8_t>(input) & kHolds) != 0;
  TieredStore tiered(holds ? history.image : test::Image());
  tiered.bucket.objects = history.objects;
  return Install(history.chunks_before_files + std::string(input),
                 holds ? history.holdings : engine::Holdings(), tiered.store) &&
         OpenAndExercise(tiered.store);
}

}  // namespace
}  // namespace history

const Target kCompressed = {
    "compressed", history::CompressedSeeds, [](std::string_view input) {
      return history::RunSegment(/*as_stub=*/false, input);
    }};
const Target kStub = {"stub", history::StubSeeds, [](std::string_view input) {
                        return history::RunSegment(/*as_stub=*/true, input);
                      }};
const Target kWholeFiles = {
    "whole_files", [] { return history::TheHistory().chunks_of_files; },
    history::RunWholeFiles};

}  // namespace firmlog::fuzz
