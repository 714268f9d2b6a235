#include "tests/fuzz/sample_store.h"

#include <bit>
#include <iostream>

#include "pmem/poplog_format.h"
#include "server/engine/format/archive_format.h"
#include "server/engine/snapshot/installer.h"
#include "server/engine/upkeep/scrubber.h"
#include "tests/engine/test_worker.h"
#include "tests/fuzz/target.h"

namespace firmlog::fuzz {
namespace {

void Require(const absl::Status& status) {
  if (!status.ok()) std::cerr << status << "\n";
  FIRMLOG_CHECK(status.ok());
}

void Commit(test::LooseStore& store, uint64_t number) {
  const test::AppendOp part{{{"a", "part"}}};
  test::OwnedAppend commit(
      {"",
       test::CommitOp{{{"keyed", part}, {"plain", part}}, {{"plain", {"c"}}}},
       {1, number}});
  commit.SubmitTo(*store.engine);
  while (!commit.done()) store.core->Pump();
  Require(commit.status);
}

// It settles what comes in each way, and so may find damage, but must end.
void Work(test::LooseStore& store, const std::string& queue) {
  const auto worker = std::make_shared<test::TestWorker>(
      *store.engine, engine::WorkerIdentity{.log = "keyed", .queue = queue});
  worker->Say({}, {}, 3);
  for (int step = 0; step < 20; ++step) {
    store.core->queues().Step();
    store.core->sequencer().Step();
    for (const test::Delivered& each : std::exchange(worker->deliveries, {})) {
      const auto verdict =
          std::array{Verdict::kDone, Verdict::kDone, Verdict::kReject,
                     Verdict::kRetry}[each.lease.lsn % 4];
      worker->Say({{each.lease, verdict, "why"}}, {}, step < 8 ? 3 : 0);
    }
  }
}

void Populate(test::LooseStore& store) {
  engine::Engine& engine = *store.engine;
  Require(engine.CreateLog("keyed", {.index_keys = true}).Wait().status());
  Require(engine.CreateLog("plain", {.max_age_seconds = 1000}).Wait().status());
  for (uint64_t i = 1; i <= 30; ++i) {
    const std::string key = i % 3 == 0 ? "" : i % 3 == 1 ? "a" : "b";
    Require(store.Append("keyed", {{{key, std::string(2 * i, 'k')}}, "p", i}));
    store.now += 1000;
  }
  Require(store.Append("plain", {{{"", "one"}, {"", "two"}}, "~t", 1}));
  Commit(store, 1);
  Require(
      engine.CreateQueue("keyed", "q", {.order_by_key = true}, {.from_lsn = 4})
          .status());
  Work(store, "q");
  Require(engine.SetCursor("plain", "c", {.next_lsn = 2}).Wait().status());
  store.Checkpoint();
  // So small a change goes through the micro-log.
  Require(engine.SetCursor("plain", "c", {.next_lsn = 3}).Wait().status());
  store.Checkpoint();
}

void MakeEveryKindOfEntry(test::LooseStore& store) {
  engine::Engine& engine = *store.engine;
  Commit(store, 2);
  Require(engine.CreateQueue("keyed", "r", {}, {.from_lsn = 28}).status());
  Work(store, "r");
  Require(engine.DeleteQueue("keyed", "r"));
  Require(store.Append("keyed", {{{"a", "x"}, {"new", "y"}}, "p", 31}));
  Require(engine.CreateLog("third", {}).Wait().status());
  Require(store.Append("third", {{{"", "z"}}}));
  Require(engine.UpdateLog("plain", {.max_bytes = 1 << 20}).Wait().status());
  Require(engine.Trim("keyed", 3, 0).status());
  Require(engine.SetCursor("keyed", "d", {.next_lsn = 5}).Wait().status());
  Require(engine.DeleteCursor("plain", "c").Wait());
  Require(engine.DeleteProducer("keyed", "p").Wait());
  Require(engine.Fence("plain", std::nullopt).Wait().status());
  Require(engine.DeleteLog("third", 0).Wait());
}

Sample MakeSample() {
  test::LooseStore store(pmem::kLineBytes, {});
  Require(store.Open());
  Populate(store);
  Sample sample{.image = test::ImageOf(store.medium),
                .id = store.core->store().id};
  sample.control = std::bit_cast<engine::Control>(
      pmem::ControlBlock::Open(store.medium, "/data/journal/control", sample.id)
          ->value());
  const engine::LogView keyed = *store.core->archive().catalog().View("keyed");
  sample.archive_path =
      store.core->archive().segments().Describe({keyed.id, keyed.first});
  sample.archive_salt = keyed.salt;

  store.core->SetPump([&store] { store.core->sequencer().Step(); });
  MakeEveryKindOfEntry(store);
  const std::string journal =
      store.medium.Contents("/data/journal/journal-000");
  std::string_view rest = journal;
  rest.remove_prefix(sample.control.point.position);
  while (const auto entry = pmem::TakeEntry(rest)) {
    sample.payloads.emplace_back(entry->payload);
  }
  sample.payloads.emplace_back(
      engine::EncodeEntry(engine::ExpireProducersEntry{store.now + 1}));
  store.LosePower();
  return sample;
}

// A read may fail, but must end, and never go back.
void ReadInEveryWay(engine::Engine& engine, const LogInfo& log, int64_t now) {
  for (const ReadOptions& options :
       {ReadOptions{.from_lsn = log.first_lsn + 20}, ReadOptions{.last = 2},
        ReadOptions{.since_unix_nanos = now + 15'000}, ReadOptions{.key = "a"},
        ReadOptions{.cursor = "c"}, ReadOptions{.filters = {{.value = "kkk"}}},
        ReadOptions{.filters = {{Filter::Test::kHeaderName, "type"}}},
        ReadOptions{.filters = {{.value = "k"}}, .reverse = true}}) {
    const auto reader = engine.NewReader(log.name, options).Wait();
    uint64_t last = options.reverse ? UINT64_MAX : 0;
    const auto check = [&](const engine::StoredRecord& stored) {
      FIRMLOG_CHECK(options.reverse ? stored.lsn < last : stored.lsn > last);
      last = stored.lsn;
      FIRMLOG_CHECK(
          CheckBatch(stored.record.packed, RecordRules::kStored).ok());
    };
    for (bool more = reader.ok(); more;) {
      const auto progress = (*reader)->Read(500, check);
      more = progress.ok() && !progress->finished;
    }
  }
}

// These too may find damage, but must end.
void ScrubAndCopy(test::LooseStore& store) {
  engine::Scrubber scrubber(store.core->archive(),
                            {.interval = std::chrono::seconds(1)});
  while (store.core->signals().measurements.scrub_passes.get() == 0)
    scrubber.Step();
  const auto snapshot = store.engine->TakeSnapshot();
  // A lost file is sent as zeros, for as long as the state says that it was.
  if (!snapshot.ok() || (*snapshot)->info().total_bytes > 16 << 20) return;
  while (!(*snapshot)->done() && (*snapshot)->Next().ok()) {
  }
}

}  // namespace

const Sample& TheSample() {
  static const Sample* const sample = new Sample(MakeSample());
  return *sample;
}

std::vector<std::string> ChunksOf(engine::Snapshot& snapshot) {
  std::vector<std::string> parts;
  while (!snapshot.done()) {
    const std::string chunk = *snapshot.Next();
    const auto kind = pmem::Load<engine::ChunkHeader>(chunk.data()).kind;
    AddPart(static_cast<char>(kind) + chunk.substr(sizeof(engine::ChunkHeader)),
            parts.emplace_back());
  }
  return parts;
}

bool Install(std::string_view chunks, const engine::Holdings& held,
             test::LooseStore& store) {
  store.medium.SetFreeBytes(kFreeBytes);
  engine::Installer installer(store.medium, store.options, store.tuning,
                              /*replace=*/!held.files.empty());
  installer.Keep(held);
  engine::SnapshotDecoder decoder(installer);
  for (uint64_t index = 0; !decoder.done(); ++index) {
    std::string_view body = TakePart(chunks);
    const auto kind = static_cast<engine::ChunkKind>(Take<uint8_t>(body));
    std::string chunk(sizeof(engine::ChunkHeader), '\0');
    engine::SealChunk(kind, index, engine::kLatestLevel, chunk.append(body));
    if (!decoder.Add(chunk).ok()) return false;
  }
  return true;
}

void Tend(test::LooseStore& store) {
  for (int round = 0; round < 2; ++round) {
    store.now += int64_t{3'000'000'000};
    store.Checkpoint();
    while (store.core->compressor().Step()) {
    }
    while (store.core->tier() != nullptr && store.core->tier()->Step()) {
    }
  }
}

void Exercise(test::LooseStore& store) {
  engine::Engine& engine = *store.engine;
  ScrubAndCopy(store);
  const LogPage page = *engine.ListLogs("", 0, "");
  for (const LogInfo& log : page.logs) {
    ReadInEveryWay(engine, log, store.now);
    store.Append(log.name, {{{"a", "more"}}}).IgnoreError();
    store.Append(log.name, {{{"", "again"}}, "p", 30}).IgnoreError();
    store.Append(log.name, {{{"", "next"}}, "p", 31}).IgnoreError();
    engine.Trim(log.name, log.first_lsn + 1, 0).IgnoreError();
  }
  Work(store, "q");
  engine.ListPending("keyed", "q").IgnoreError();
  engine.Redrive("keyed", "q").IgnoreError();
  store.core->janitor().Step();
  if (store.options.compress) Tend(store);
  engine.Fence("plain", std::nullopt).Wait().IgnoreError();
  engine.CreateLog("last", {}).Wait().IgnoreError();
  const absl::StatusOr<std::string> before = test::Dump(engine);
  store.LosePower();
  Require(store.Open());
  FIRMLOG_CHECK(!before.ok() || test::Dump(*store.engine) == before);
}

bool OpenAndExercise(test::LooseStore& store) {
  const test::Image before = test::ImageOf(store.medium);
  if (!store.Open().ok()) {
    FIRMLOG_CHECK(before == test::ImageOf(store.medium));
    return false;
  }
  const bool readable = test::Dump(*store.engine).ok();
  Exercise(store);
  return readable;
}

}  // namespace firmlog::fuzz
