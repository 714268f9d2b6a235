// Group: compression, and the bucket that its members share.

#include "server/engine/format/object_names.h"
#include "tests/replication/simulated_group.h"

namespace firmlog::test::group_simulation {
namespace {

using engine::Form;
using std::chrono::seconds;

// Each of its segments, with the table of the stub or null.
void ForEachSegment(
    SimulatedMember& member,
    absl::FunctionRef<void(const engine::Extent&, const engine::ChunkTable*)>
        visit) {
  const engine::Archive& archive = member.core().archive();
  for (const engine::LogView& log : archive.catalog().Views()) {
    for (const engine::Extent& extent : archive.catalog().Extents(log)) {
      const auto stub = archive.segments().TableOf(extent.segment, Form::kStub);
      visit(extent, stub.value_or(nullptr).get());
    }
  }
}

std::string CurrentHome(SimulatedMember& member) {
  return engine::HomeOf(
      member.options().tier.url,
      member.core().archive().writable_catalog().lineage().id);
}

}  // namespace

void Group::SetUpHistory() {
  // Leases are as short as the storm allows already.
  if (workers_ == nullptr && !OneIn(4)) pace_ = 20;
  kept_records_ <<= Below(3);
  // No lineage begins before that.
  if (tiers_ && !OneIn(4)) nodes_.back().member.Upgrade();
  bucket_.hook = std::bind_front(&Group::BeforeBucketCall, this);
}

// An operator may change them at each start.
void Group::ChooseHistorySettings(Node& node) {
  if (node.member.level() < engine::kCompressedLevel) return;
  engine::Options& options = node.member.options();
  options.compress = true;
  options.seal_rules = {{seconds(1), 1000}};
  if (tiers_) options.tier = bucket_.Options();
  if (alike_) return;
  options.compress = !OneIn(5);
  options.seal_rules = {{seconds(1 + Below(3)), Below(3000)}};
  if (OneIn(4)) options.seal_rules.clear();
  options.tier.keep_local = seconds(Below(2) * 5);
  options.tier.delete_after = seconds(Below(2) * 5);
  if (!is_calm_ && OneIn(10)) options.tier.url.clear();
  node.member.tuning().segment_bytes = 3000 << Below(3);
  node.member.tuning().chunk_bytes = 650 << Below(3);
}

// Both parts may run the world, and so come here again. They hold no lock then,
// since no medium here does so.
void Group::TendHistory(Node& node) {
  if (node.member.Hangs(SimulatedMember::Hang::kArchive)) return;
  engine::Core& core = node.member.core();
  if (engine::ColdStore* const cold = core.archive().segments().cold())
    cold->FetchWanted();
  if (!std::exchange(node.in_compressor_step, true)) {
    for (uint64_t steps = Below(4); steps != 0; --steps)
      core.compressor().Step();
    node.in_compressor_step = false;
  }
  if (core.tier() == nullptr || std::exchange(node.in_tier_step, true)) return;
  const auto& deleted = core.signals().measurements.tier_deleted_objects;
  const uint64_t before = deleted.get();
  bucket_caller_ = &node;
  uint64_t steps = Below(clients_rest_ ? 200 : 16);
  while (steps != 0 && core.tier()->Step()) --steps;
  bucket_caller_ = nullptr;
  node.in_tier_step = false;
  if (deleted.get() == before) return;
  counts_["deleted objects"] += deleted.get() - before;
  for (Node& each : nodes_) CheckObjects(each);
}

SimulatedBucket::Verdict Group::BeforeBucketCall(SimulatedBucket::Call call) {
  using enum SimulatedBucket::Verdict;
  Node* const caller = bucket_caller_;
  if (call == SimulatedBucket::Call::kDelete) NoteTrims(*caller);
  if (is_calm_) return kProceed;
  if (caller != nullptr) {
    // A slow call may land after a trim, or after the lead has moved.
    for (uint64_t ticks = Below(OneIn(300) ? 2000 : 6); ticks != 0; --ticks)
      Tick();
    if (OneIn(1000)) caller->member.LightFuse(1 + Below(8));
  }
  if (OneIn(1000)) {
    ++counts_["outages of the bucket"];
    bucket_down_until_ = now_ + milliseconds(Below(1000));
  }
  const bool is_down = now_ < bucket_down_until_;
  if (!is_down && !OneIn(30)) return kProceed;
  ++bucket_faults_;
  return is_down ? kFailBefore
                 : std::array{kFailBefore, kFailAfter, kIgnore}[Below(3)];
}

void Group::InspectChunk(const Node& to, Node& from, Form last_form,
                         std::string_view chunk) {
  const engine::ChunkKind kind =
      pmem::Load<engine::ChunkHeader>(chunk.data()).kind;
  if (kind < engine::ChunkKind::kFile || from.member.medium_crashed()) return;
  chunk.remove_prefix(sizeof(engine::ChunkHeader));
  const auto file = pmem::Load<engine::SnapshotSegment>(chunk.data());
  const engine::SegmentStore& source = from.member.core().archive().segments();
  const auto& files = to.member.holdings().files;
  const auto end_of = [&from](const engine::SegmentId& id, uint64_t end) {
    return id.first.offset +
           from.member.core().archive().catalog().layout().StreamBytes(end);
  };
  const bool is_held = std::ranges::any_of(files, [&](const auto& held) {
    return held.id.log_id == file.id.log_id &&
           held.id.first.offset < end_of(file.id, file.end) &&
           file.id.first.offset < end_of(held.id, held.end);
  });
  Form form = Form::kPlain;
  if (kind == engine::ChunkKind::kWholeFile) {
    const auto whole = pmem::Load<engine::WholeFile>(chunk.data());
    form = whole.form;
    Count(to, whole.size == 0       ? "compressed files held"
              : form == Form::kStub ? "stubs sent"
                                    : "compressed files sent");
  } else if (last_form == Form::kPlain && source.IsFinal(file.id)) {
    Count(to, "compressed files sent plain");
  }
  // One that has grown since the snapshot began is of no use.
  const auto stub = source.TableOf(file.id, Form::kStub).value_or(nullptr);
  const bool stub_is_due = last_form == Form::kStub && !is_held &&
                           stub != nullptr &&
                           stub->PlainPlace(stub->chunk_count()) == file.end;
  if (form > last_form)
    verdict_.Update(
        absl::InternalError("a form was sent that was not asked for"));
  if (stub_is_due && form != Form::kStub)
    verdict_.Update(absl::InternalError("bytes were sent in place of a stub"));
  if (!has_log_ || is_calm_ || !OneIn(8)) return;
  // The source's upkeep goes on with what the snapshot has yet to send.
  const uint64_t end = clients_.acknowledged_end();
  counts_["trims during a snapshot"] +=
      from.member.engine()
          .Trim(SimulatedClients::kLog,
                end - Below(std::min(end, kept_records_)), 0)
          .ok();
  for (uint64_t ticks = Below(500); ticks != 0; --ticks) Tick();
}

// Those of a member that is about to delete. Its catalog takes only what is
// committed.
void Group::NoteTrims(Node& node) {
  engine::Archive& archive = node.member.core().archive();
  archive.CatchUp();
  for (const engine::LogView& log : archive.catalog().Views()) {
    uint64_t& offset = trimmed_offsets_[log.id];
    offset = std::max(offset, log.first.offset);
  }
}

// By the bucket's contents, since a reader may be served from a cache.
bool Group::CheckObjects(Node& node) {
  if (!node.member.up()) return false;
  bool lacks_one = false;
  ForEachSegment(node.member, [&](const engine::Extent& extent,
                                  const engine::ChunkTable* stub) {
    if (stub == nullptr || bucket_.objects.contains(stub->object)) return;
    lacks_one = true;
    if (extent.end.offset > trimmed_offsets_[extent.segment.log_id]) {
      verdict_.Update(absl::InternalError(absl::StrCat(
          "member ", node.index, " needs ", stub->object, ", which has gone")));
    }
  });
  return lacks_one;
}

void Group::CheckForms(Node& node) {
  SimulatedMember& member = node.member;
  CheckObjects(node);
  if (member.core().signals().health.corruptions > node.excused_corruptions)
    verdict_.Update(absl::DataLossError("a sound member has reported damage"));
  if (std::ranges::any_of(bucket_.claims, [](const auto& claim) {
        return engine::Claim::Parse(claim.second)->sequence == UINT64_MAX;
      })) {
    verdict_.Update(absl::InternalError("a group has taken itself for two"));
  }
  if (member.level() < engine::kCompressedLevel &&
      member.core().store().required_level > member.level())
    verdict_.Update(absl::InternalError("a store is closed to its own member"));
  Node& other = nodes_[(node.index + 1) % kMembers];
  ForEachSegment(member, [&](const engine::Extent& extent,
                             const engine::ChunkTable* stub) {
    counts_["compressed segments"] += extent.copies.compressed_bytes != 0;
    counts_["evicted segments"] += !extent.copies.is_local();
    if (stub == nullptr || !other.member.up()) return;
    counts_["objects of a former lineage"] +=
        member.core().tier() != nullptr &&
        !stub->object.starts_with(CurrentHome(member));
    const auto theirs = other.member.core()
                            .archive()
                            .segments()
                            .TableOf(extent.segment, Form::kStub)
                            .value_or(nullptr);
    if (theirs == nullptr) return;
    counts_["shared objects"] += theirs->object == stub->object;
    counts_["segments cut differently"] +=
        theirs->rows.back().first.lsn != stub->rows.back().first.lsn;
  });
}

// All but a log's last segment, and in the current lineage.
bool Group::HasTieredAll(Node& node) {
  SimulatedMember& member = node.member;
  if (!member.up()) return false;
  const std::string home = CurrentHome(member);
  const auto log =
      member.core().archive().catalog().View(SimulatedClients::kLog);
  bool all = log.ok();
  ForEachSegment(member, [&](const engine::Extent& extent,
                             const engine::ChunkTable* stub) {
    all = all && (stub != nullptr ? stub->object.starts_with(home)
                                  : extent.end.lsn == log->end.lsn);
  });
  return all;
}

absl::Status Group::EmptyTheBucket() {
  FIRMLOG_RETURN_IF_ERROR(MendEtcd());
  for (Node& node : nodes_) {
    if (node.member.options().tier.url.empty()) node.member.Stop();
  }
  FIRMLOG_RETURN_IF_ERROR(AwaitMending());
  clients_rest_ = true;
  // For the pauses after a failure, and for the pass that finds stray objects.
  const auto await = [this](const char* what, absl::FunctionRef<bool()> done) {
    return Await(what, [&] {
      if (!OneIn(100)) return false;
      ++skipped_;
      for (Node& node : nodes_) {
        if (node.member.up()) node.member.core().checkpointer().Request();
      }
      return done();
    });
  };
  FIRMLOG_RETURN_IF_ERROR(await("end of uploads", [this] {
    return std::ranges::all_of(nodes_,
                               std::bind_front(&Group::HasTieredAll, this));
  }));
  const std::string home = CurrentHome(nodes_.front().member);
  const auto is_at_home = [&home](const auto& object) {
    return object.first.starts_with(home);
  };
  counts_["emptied lineages"] +=
      std::ranges::any_of(bucket_.objects, is_at_home);
  auto others = bucket_.objects;
  std::erase_if(others, is_at_home);

  const bool deletes = OneIn(2);
  FIRMLOG_RETURN_IF_ERROR(await("last trim", [&] {
    SimulatedMember& member = AnyNode().member;
    if (!member.up()) return false;
    engine::Engine& engine = member.engine();
    const auto log = engine.DescribeLog(SimulatedClients::kLog).Wait();
    if (!log.ok()) return HasReason(log.status(), Reason::kLogNotFound);
    if (!log->held_by.empty()) {
      engine.DeleteCursor(log->name, log->held_by).Wait().IgnoreError();
      return false;
    }
    if (!deletes) return engine.Trim(log->name, log->next_lsn, 0).ok();
    trimmed_offsets_[log->id] = UINT64_MAX;
    return engine.DeleteLog(log->name, 0).Wait().ok();
  }));
  absl::Status status = await("empty lineage", [&] {
    return std::ranges::none_of(bucket_.objects, is_at_home);
  });
  if (status.ok() && bucket_.objects != others)
    return absl::InternalError("another lineage has been touched");
  for (const auto& [name, bytes] : bucket_.objects) Trace(-1, "left: " + name);
  return status;
}

}  // namespace firmlog::test::group_simulation
