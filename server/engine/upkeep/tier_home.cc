#include "server/engine/upkeep/tier_home.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "pmem/check.h"
#include "server/engine/base/entropy.h"

namespace firmlog::engine {
namespace {

// A newcomer waits for so many of the former holder's looks at the claim.
constexpr int64_t kLooksToObject = 3;

}  // namespace

TierHome::TierHome(const Options& options, const StoreFiles& store,
                   const Tuning& tuning, Archive& archive,
                   const Journal& journal, CommandRunner& runner)
    : options_(options.tier),
      fingerprint_(store.data_lock->fingerprint() +
                   archive.directory_fingerprint()),
      place_(options.replication != nullptr ? 0 : fingerprint_),
      // Simulated runs may share a seed.
      run_(Entropy(tuning.seed).Next() + 2 * archive.signals().clock.Now()),
      period_seconds_(std::min(options_.delete_after.count() / kLooksToObject,
                               Claim::kMaxPeriodSeconds)),
      archive_(archive),
      journal_(journal),
      runner_(runner) {}

absl::Status TierHome::Step(ObjectStore& bucket) {
  FIRMLOG_RETURN_IF_ERROR(SettleIn());
  if (folder_.empty()) return absl::OkStatus();
  const int64_t now = archive_.signals().clock.Now() / 1'000'000'000;
  const int64_t pause = tenure_.is_confirmed ? period_seconds_ : 0;
  if (now < tenure_.looked_at ||
      now - tenure_.looked_at >= std::max(pause, 1L)) {
    // The clock may have been put back.
    tenure_.trusted_from -= std::max(tenure_.looked_at - now, 0L);
    tenure_.looked_at = now;
    tenure_.is_confirmed = false;
    tenure_.outcome = LookAtClaim(bucket);
    FIRMLOG_RETURN_IF_ERROR(SettleIn());
  }
  return tenure_.outcome;
}

bool TierHome::IsOwn(const LineageEntry& lineage) const {
  return lineage.id != 0 && lineage.id != forsaken_ && lineage.home == place_;
}

absl::Status TierHome::SettleIn() {
  const Catalog& catalog = archive_.writable_catalog();
  absl::Status status;
  if (!IsOwn(catalog.lineage())) {
    Command begin(Priority::kChange, [this](Turn& turn) {
      const State& state = turn.state();
      const LineageEntry old = state.lineage();
      if (IsOwn(old)) return absl::OkStatus();
      // A single node that has founded a group passes its own on.
      if (old.home == fingerprint_ && IsOwn({old.id, place_}))
        return turn.Write(LineageEntry{old.id, place_});
      if (!state.HasRoomForRow(kLineageRow, sizeof(LineageEntry)))
        return state.NoRoomError();
      return turn.Write(
          LineageEntry{(run_ + 2 * journal_.committed_sequence()) | 1, place_});
    });
    runner_.RunAll({&begin, 1});
    if (!HasReason(begin.status, Reason::kNotLeader)) status = begin.status;
    archive_.CatchUp();
  }
  const LineageEntry lineage = catalog.lineage();
  const uint64_t id = IsOwn(lineage) ? lineage.id : 0;
  if (std::exchange(lineage_, id) == id) return status;
  tenure_ = {};
  folder_ = id == 0 ? "" : HomeOf(options_.url, id);
  if (id != 0)
    archive_.signals().health.GoodNews("sealed files go to " + folder_);
  return status;
}

std::optional<Claim> TierHome::OwnClaim() {
  Claim claim{.run = run_, .period_seconds = period_seconds_};
  const absl::Status leads = runner_.Read([&claim](Turn& turn) {
    claim.epoch = turn.state().last_epoch();
    return absl::OkStatus();
  });
  claim.sequence = journal_.committed_sequence();
  return leads.ok() ? std::optional(claim) : std::nullopt;
}

absl::Status TierHome::LookAtClaim(ObjectStore& bucket) {
  if (!OwnClaim().has_value()) return absl::OkStatus();
  const std::string name = NameOfClaim(folder_);
  const absl::StatusOr<std::string> text = bucket.Get(name, 0, Claim::kBytes);
  if (!absl::IsNotFound(text.status())) FIRMLOG_RETURN_IF_ERROR(text.status());
  // If it leads after the read, no later leader has written what it found.
  std::optional<Claim> own = OwnClaim();
  if (!own.has_value()) return absl::OkStatus();

  const std::optional<Claim> found = Claim::Parse(text.value_or(""));
  if (!found.has_value()) return bucket.Put(name, own->Encode());
  if (found->run == own->run && found->epoch == own->epoch) {
    tenure_.held_in_epoch = own->epoch;
    tenure_.is_confirmed = true;
    return found == own ? absl::OkStatus() : bucket.Put(name, own->Encode());
  }
  // A former leader's write may land late.
  if (tenure_.held_in_epoch == own->epoch && found->epoch >= own->epoch) {
    own->sequence = UINT64_MAX;
    FIRMLOG_RETURN_IF_ERROR(bucket.Put(name, own->Encode()));
    return MoveOut("is using");
  }
  if (found->epoch > own->epoch || found->sequence > own->sequence)
    return MoveOut("has gone on in");
  FIRMLOG_RETURN_IF_ERROR(bucket.Put(name, own->Encode()));
  tenure_.trusted_from = archive_.signals().clock.Now() / 1'000'000'000 +
                         kLooksToObject * found->period_seconds;
  return absl::OkStatus();
}

absl::Status TierHome::MoveOut(std::string_view reason) {
  archive_.signals().health.Notice(absl::StrFormat(
      "another store from the same disk image %s %s, so this one copies its "
      "objects to a new folder",
      reason, folder_));
  forsaken_ = lineage_;
  return absl::OkStatus();
}

}  // namespace firmlog::engine
