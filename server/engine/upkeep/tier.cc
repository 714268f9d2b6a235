#include "server/engine/upkeep/tier.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "pmem/check.h"

namespace firmlog::engine {
namespace {

constexpr int64_t kFreshlyVerifiedNanos = 2'000'000'000;
constexpr int kMaxStepsOfRest = 10;
constexpr size_t kSortedInStep = 1024;

// Whether a failure is only that the segment must wait for a trim or a
// snapshot.
bool IsOvertaken(const absl::Status& status) {
  return absl::IsAborted(status) || absl::IsNotFound(status);
}

// So that no failure of the bucket's is taken for one of the archive's.
absl::Status OfBucket(const absl::Status& status) {
  return status.ok() ? status : absl::UnavailableError(status.message());
}

}  // namespace

Tier::Tier(const Options& options, const StoreFiles& store,
           const Tuning& tuning, Archive& archive, const Journal& journal,
           CommandRunner& runner)
    : options_(options.tier),
      archive_(archive),
      runner_(runner),
      spare_time_(archive, journal, tuning),
      keeper_(options, store, tuning, archive, journal, runner) {}

void Tier::Jobs::Push(const Job& job) {
  jobs_.push_back(job);
  bytes_ += job.bytes;
}

void Tier::Jobs::Push(const Catalog::Sealed& sealed) {
  Push(Job{sealed.extent.segment,
           sealed.extent.end.offset - sealed.begin().offset});
}

Tier::Job Tier::Jobs::Pop() {
  const Job job = jobs_.front();
  jobs_.pop_front();
  bytes_ -= job.bytes;
  return job;
}

void Tier::Jobs::DropTrimmed(const Catalog& catalog) {
  for (size_t left = jobs_.size(); left != 0; --left) {
    if (const Job job = Pop(); catalog.FindSealed(job.id).has_value())
      Push(job);
  }
}

void Tier::Add(const SegmentId& id) {
  const std::lock_guard lock(arrivals_mutex_);
  arrivals_.push_back(id);
  archive_.signals().tier.Wake();
}

bool Tier::Step() {
  if (archive_.signals().health.failed()) return false;
  const absl::Status status = KeepHome();
  const absl::Status sorted = home_.empty() ? absl::OkStatus() : SortArrivals();
  archive_.signals().measurements.tier_pending_bytes.Set(pending_bytes());
  if (steps_to_rest_ > 0) {
    --steps_to_rest_;
    return false;
  }
  if (!home_.empty()) return Work(status, sorted);
  Report(status);
  return false;
}

void Tier::Report(const absl::Status& status) {
  Signals& signals = archive_.signals();
  if (spare_time_.stopped()) return;
  signals.measurements.tier_failing.Set(status.ok() ? 0 : 1);
  if (status.ok()) {
    if (std::exchange(failures_, 0) != 0)
      signals.health.GoodNews("tiering goes on");
    return;
  }
  if (failures_ == 0) {
    signals.health.Notice(absl::StrCat("tiering fails, and will keep trying: ",
                                       status.message()));
  }
  failures_ = std::min(failures_ + 1, kMaxStepsOfRest);
  steps_to_rest_ = failures_ - 1;
}

// One kind of work that keeps failing, such as deleting without the right to,
// must not stop the others.
bool Tier::Work(absl::Status status, const absl::Status& sorted) {
  status.Update(sorted);
  bool worked = sorted.ok() && !unsorted_.empty();
  const auto note = [&](const absl::StatusOr<bool>& result) {
    worked |= result.value_or(false);
    status.Update(result.status());
    return result.value_or(false);
  };
  // First, while the look at the claim is fresh.
  if (!keeper_.may_delete()) {
    reaping_ = absl::OkStatus();
  } else if (reaping_.ok() || !has_worked_) {
    const absl::StatusOr<bool> reaped = reaper_->Step(*bucket_, home_);
    reaping_ = reaped.status();
    worked |= reaped.value_or(false);
  }
  while (note(EvictOne())) {
  }
  note(DoOne(uploads_, &Tier::Upload));
  note(DoOne(adoptions_, &Tier::Adopt));
  // Readers' failures raise the alert too, if they last.
  if (cold_.TakeFailure() || must_probe_) {
    const absl::Status probe =
        bucket_->List(home_, NameAfterLog(home_, UINT64_MAX)).status();
    must_probe_ = !probe.ok();
    status.Update(probe);
  }
  damaged_.DropTrimmed(catalog_);
  if (!worked && pending_bytes() == 0 && unsorted_.empty()) {
    for (const std::string& home : std::exchange(old_homes_, {})) {
      archive_.signals().health.Notice(
          absl::StrCat("this daemon no longer needs ", home,
                       ", and will never delete it: do so, unless another "
                       "store, member or backup uses it"));
    }
  }
  status.Update(reaping_);
  Report(status);
  if (worked) steps_to_rest_ = 0;
  has_worked_ = worked;
  return worked;
}

absl::Status Tier::KeepHome() {
  if (bucket_ == nullptr) {
    FIRMLOG_ASSIGN_OR_RETURN(bucket_, cold_.Client(endpoint_));
  }
  absl::Status status = keeper_.Step(*bucket_);
  if (home_ == keeper_.folder()) return status;
  home_ = keeper_.folder();
  reaper_.emplace(options_, archive_, runner_);
  unsorted_.assign(given_.begin(), given_.end());
  uploads_ = adoptions_ = damaged_ = {};
  local_.clear();
  return status;
}

absl::Status Tier::SortArrivals() {
  {
    const std::lock_guard lock(arrivals_mutex_);
    unsorted_.insert(unsorted_.end(), arrivals_.begin(), arrivals_.end());
    given_.insert(given_.end(), arrivals_.begin(), arrivals_.end());
    arrivals_.clear();
  }
  if (given_.size() > 2 * given_after_pruning_) {
    std::erase_if(given_, [this](const SegmentId& id) {
      return !catalog_.FindSealed(id).has_value();
    });
    given_after_pruning_ = given_.size();
  }
  for (size_t count = 0; count < kSortedInStep && !unsorted_.empty();
       ++count, unsorted_.pop_front()) {
    const SegmentId& id = unsorted_.front();
    const std::optional<Catalog::Sealed> sealed = catalog_.FindSealed(id);
    if (!sealed.has_value()) continue;
    FIRMLOG_ASSIGN_OR_RETURN(const ColdStore::Table stub,
                             segments_.TableOf(id, Form::kStub));
    const bool is_local = sealed->extent.copies.is_local();
    if (stub == nullptr || !stub->object.starts_with(home_)) {
      if (stub != nullptr) old_homes_.emplace(HomeIn(stub->object));
      (is_local ? uploads_ : adoptions_).Push(*sealed);
    } else if (is_local) {
      local_.emplace(stub->rows.back().time, Local{id});
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> Tier::DoOne(
    Jobs& jobs, absl::Status (Tier::*action)(const Catalog::Sealed&)) {
  if (jobs.empty()) return false;
  const Job job = jobs.Pop();
  const std::optional<Catalog::Sealed> sealed = catalog_.FindSealed(job.id);
  const absl::Status status =
      sealed.has_value() ? (this->*action)(*sealed) : absl::OkStatus();
  if (absl::IsDataLoss(status)) {
    archive_.signals().health.NoticeCorruption(status);
    damaged_.Push(job);
    return true;
  }
  if (!status.ok()) {
    jobs.Push(job);
    if (IsOvertaken(status)) return false;
    return status;
  }
  return true;
}

absl::StatusOr<bool> Tier::IsStored(const ChunkTable& stub) {
  const absl::Status status = cold_.GetObject(stub).status();
  if (absl::IsNotFound(status) || absl::IsDataLoss(status)) return false;
  FIRMLOG_RETURN_IF_ERROR(status);
  return true;
}

absl::Status Tier::SaveStub(const Catalog::Sealed& sealed,
                            const ChunkTable& stub) {
  const SegmentId& id = sealed.extent.segment;
  const pmem::FileHeader header =
      SegmentHeader(catalog_.store_id(), sealed.log.salt, id);
  FIRMLOG_RETURN_IF_ERROR(archive_.AddForm(
      id, Form::kStub, stub.EncodeFile(pmem::BytesOf(header), "")));
  if (sealed.extent.copies.is_local())
    local_.emplace(stub.rows.back().time, Local{id, Now()});
  return absl::OkStatus();
}

absl::Status Tier::Upload(const Catalog::Sealed& sealed) {
  const SegmentId& id = sealed.extent.segment;
  if (sealed.IsHeldBack())
    return absl::AbortedError("a snapshot has yet to send it");
  std::string file = segments_.Load(id, Form::kCompressed).value_or("");
  std::optional<ChunkTable> stub = TableOfIntact(file);
  if (!stub.has_value()) {
    FIRMLOG_ASSIGN_OR_RETURN(
        file, spare_time_.Encode(sealed, SpareTime::Need::kAlways));
    stub = TableOfIntact(file);
    FIRMLOG_CHECK(stub.has_value());
  }
  stub->object = NameOfObject(home_, id.log_id, *stub, ObjectHash(file));
  stub->endpoint = endpoint_;
  // Another member may have been first, or this one before a crash.
  FIRMLOG_ASSIGN_OR_RETURN(const bool is_stored, IsStored(*stub));
  if (is_stored) return SaveStub(sealed, *stub);
  FIRMLOG_RETURN_IF_ERROR(OfBucket(bucket_->Put(stub->object, file)));
  archive_.signals().measurements.tier_uploaded_bytes.Add(file.size());
  FIRMLOG_ASSIGN_OR_RETURN(const bool reads_back, IsStored(*stub));
  if (reads_back) return SaveStub(sealed, *stub);
  return absl::UnavailableError(stub->object +
                                " does not read back as it was written");
}

absl::Status Tier::Adopt(const Catalog::Sealed& sealed) {
  const SegmentId& id = sealed.extent.segment;
  if (sealed.IsHeldBack())
    return absl::AbortedError("a snapshot has yet to send it");
  FIRMLOG_ASSIGN_OR_RETURN(const ColdStore::Table old,
                           segments_.TableOf(id, Form::kStub));
  if (old == nullptr) return absl::OkStatus();  // Its readers will tell.
  ChunkTable stub = *old;
  stub.object = NameOfObject(home_, id.log_id, stub, HashIn(old->object));
  stub.endpoint = endpoint_;
  FIRMLOG_ASSIGN_OR_RETURN(bool is_stored, IsStored(stub));
  if (!is_stored) {
    const absl::Status status = bucket_->Copy(old->object, stub.object);
    if (!absl::IsNotFound(status)) FIRMLOG_RETURN_IF_ERROR(OfBucket(status));
    FIRMLOG_ASSIGN_OR_RETURN(is_stored, IsStored(stub));
  }
  if (is_stored) return SaveStub(sealed, stub);
  FIRMLOG_ASSIGN_OR_RETURN(const bool old_is_stored, IsStored(*old));
  if (old_is_stored)
    return absl::UnavailableError(stub.object +
                                  " does not read back as it was copied");
  return absl::DataLossError(
      absl::StrFormat("corrupt: %s is missing or altered", old->object));
}

absl::StatusOr<bool> Tier::EvictOne() {
  const int64_t cutoff =
      Now() - std::chrono::nanoseconds(options_.keep_local).count();
  const auto next = std::ranges::find_if(local_, [&](const auto& each) {
    const auto sealed = catalog_.FindSealed(each.second.id);
    return !sealed.has_value() || !sealed->IsHeldBack();
  });
  if (next == local_.end() || (next->first > cutoff && !archive_.needs_room()))
    return false;
  const auto [id, verified_at] = next->second;
  const std::optional<Catalog::Sealed> sealed = catalog_.FindSealed(id);
  if (sealed.has_value()) {
    FIRMLOG_ASSIGN_OR_RETURN(const ColdStore::Table stub,
                             segments_.TableOf(id, Form::kStub));
    bool is_stored = stub != nullptr;
    if (is_stored && (verified_at == 0 ||
                      std::abs(Now() - verified_at) > kFreshlyVerifiedNanos)) {
      FIRMLOG_ASSIGN_OR_RETURN(is_stored, IsStored(*stub));
    }
    if (is_stored) {
      const absl::Status status =
          archive_.RemoveForms(id, std::array{Form::kPlain, Form::kCompressed});
      if (IsOvertaken(status)) return false;
      FIRMLOG_RETURN_IF_ERROR(status);
    } else {
      archive_.signals().health.Notice(
          absl::StrCat("the object of ", segments_.Describe(id),
                       " is missing or altered, and is uploaded again"));
      uploads_.Push(*sealed);
    }
  }
  local_.erase(next);
  return true;
}

}  // namespace firmlog::engine
