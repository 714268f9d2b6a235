#include "pmem/simulated_medium.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "pmem/bytes.h"
#include "pmem/check.h"

namespace firmlog::pmem {
namespace {

constexpr size_t kSectorBytes = 512;
// So few that a handful of logs needs several rounds of syncs.
constexpr size_t kSpareDescriptors = 3;

std::string ParentOf(const std::string& path) {
  return path.substr(0, path.rfind('/'));
}

void Overwrite(std::string& content, uint64_t offset, std::string_view bytes) {
  if (content.size() < offset + bytes.size()) {
    content.resize(offset + bytes.size());
  }
  StoreBytes(bytes, content.data() + offset);
}

}  // namespace

struct SimulatedMedium::Inode {
  struct Change {
    enum Kind : uint8_t { kFileWrite, kRegionWrite, kTruncate };

    Kind kind;
    uint64_t offset;
    std::string bytes;
    bool orphaned = false;  // Its process has died.
  };

  // Makes the changes that `covered` picks durable.
  template <typename Covered>
  void MakeDurable(Covered covered) {
    std::vector<Change> left;
    for (Change& change : unsynced) {
      if (!covered(change)) {
        left.push_back(std::move(change));
      } else if (change.kind == Change::kTruncate) {
        durable.resize(change.offset);
      } else {
        Overwrite(durable, change.offset, change.bytes);
        for (Change& older : left) Supersede(older, change);
      }
    }
    unsynced = std::move(left);
  }

  static void Supersede(Change& older, const Change& newer) {
    const uint64_t begin = std::max(older.offset, newer.offset);
    const uint64_t end = std::min(older.offset + older.bytes.size(),
                                  newer.offset + newer.bytes.size());
    if (begin >= end) return;
    older.bytes.replace(begin - older.offset, end - begin, newer.bytes,
                        begin - newer.offset, end - begin);
  }

  bool IsUnreadable(uint64_t offset, uint64_t size) const {
    const auto bad = bad_blocks.lower_bound(AlignDown(offset, kBlockBytes));
    return bad != bad_blocks.end() && *bad < offset + size;
  }

  std::string visible;
  std::string durable;
  std::vector<Change> unsynced;
  std::set<uint64_t> bad_blocks;
  std::atomic<uint64_t> failed_writebacks{0};
};

template <typename Act>
absl::Status SimulatedMedium::Run(Operation operation, const std::string& path,
                                  Act act) {
  const Verdict verdict =
      hook_ && !crashed() ? hook_(operation, path) : Verdict::kProceed;
  const std::lock_guard lock(mutex_);
  if (crashed_) return absl::AbortedError("simulated crash before " + path);
  if (verdict == Verdict::kProceed) return act(true);
  if (verdict == Verdict::kIgnore) return absl::OkStatus();
  if (operation == Operation::kWrite || operation == Operation::kZero) {
    act(false).IgnoreError();
  }
  crashed_ = verdict == Verdict::kCrash;
  return absl::InternalError("simulated I/O error on " + path);
}

// What open files and regions share.
class SimulatedMedium::Handle {
 protected:
  using Change = Inode::Change;

  Handle(SimulatedMedium& medium, std::string path,
         std::shared_ptr<Inode> inode)
      : medium_(medium), path_(std::move(path)), inode_(std::move(inode)) {}

  absl::Status Put(Operation operation, Change::Kind kind, uint64_t offset,
                   std::string_view bytes) {
    return medium_.Run(operation, path_, [&](bool whole) {
      if (offset % kBlockBytes != 0 && inode_->IsUnreadable(offset, 1)) {
        return UnreadableError("cannot write " + path_ + ": a bad sector");
      }
      if (!whole) {
        bytes = bytes.substr(0, medium_.random_() % (bytes.size() + 1) / 8 * 8);
      }
      const uint64_t size = inode_->visible.size();
      const uint64_t growth = std::max(size, offset + bytes.size()) - size;
      const uint64_t excess = growth - std::min(growth, medium_.free_bytes_);
      medium_.free_bytes_ -= growth - excess;
      bytes.remove_suffix(std::min<uint64_t>(excess, bytes.size()));
      if (!bytes.empty()) {
        Overwrite(inode_->visible, offset, bytes);
        inode_->unsynced.push_back({kind, offset, std::string(bytes)});
      }
      if (excess == 0) return absl::OkStatus();
      return absl::ResourceExhaustedError("no space left for " + path_);
    });
  }

  absl::StatusOr<size_t> Get(uint64_t offset, std::span<char> out) {
    size_t count = 0;
    FIRMLOG_RETURN_IF_ERROR(medium_.Run(Operation::kRead, path_, [&](bool) {
      if (inode_->IsUnreadable(offset, out.size())) {
        return UnreadableError("cannot read " + path_ + ": a bad sector");
      }
      if (offset < inode_->visible.size()) {
        count = inode_->visible.copy(out.data(), out.size(), offset);
      }
      return absl::OkStatus();
    }));
    return count;
  }

  template <typename Covered>
  absl::Status MakeDurable(Covered covered) {
    return medium_.Run(Operation::kBarrier, path_, [&](bool) {
      inode_->MakeDurable(covered);
      return absl::OkStatus();
    });
  }

  SimulatedMedium& medium_;
  const std::string path_;
  const std::shared_ptr<Inode> inode_;
};

class SimulatedMedium::SimulatedRegion final : public Region, Handle {
 public:
  SimulatedRegion(SimulatedMedium& medium, const std::string& path,
                  const std::shared_ptr<Inode>& inode)
      : Handle(medium, path, inode), size_(inode->visible.size()) {}

  uint64_t size() const override { return size_; }

  absl::Status Write(uint64_t offset, std::string_view bytes) override {
    CheckRange(offset, bytes.size(), bytes.data(), unit());
    return Put(Operation::kWrite, Change::kRegionWrite, offset, bytes);
  }

  absl::Status Zero(uint64_t offset, uint64_t size) override {
    CheckRange(offset, size, nullptr, unit());
    return Put(Operation::kZero, Change::kRegionWrite, offset,
               std::string(size, '\0'));
  }

  absl::Status Adopt(uint64_t offset, uint64_t size) override {
    CheckRange(offset, size, nullptr, unit());
    return medium_.Run(Operation::kAdopt, path_, [&](bool) {
      if (unit() == kLineBytes && !inode_->unsynced.empty()) {
        inode_->unsynced.push_back({Change::kRegionWrite, offset,
                                    inode_->visible.substr(offset, size)});
      }
      return absl::OkStatus();
    });
  }

  absl::Status Barrier() override {
    return MakeDurable([this](const Change& change) {
      return unit() == kBlockBytes || !change.orphaned;
    });
  }

  // A write-through command covers nothing but itself.
  absl::Status Persist(uint64_t offset, std::string_view bytes) override {
    FIRMLOG_RETURN_IF_ERROR(Write(offset, bytes));
    return MakeDurable([offset](const Change& change) {
      return change.offset == offset && !change.orphaned;
    });
  }

  absl::Status Read(uint64_t offset, std::span<char> out) override {
    CheckRange(offset, out.size(), out.data(), kBlockBytes, /*bounded=*/false);
    FIRMLOG_ASSIGN_OR_RETURN(const size_t count, Get(offset, out));
    if (count == out.size()) return absl::OkStatus();
    return absl::DataLossError(path_ + " ends early");
  }

 private:
  size_t unit() const { return medium_.traits_.unit_bytes; }

  void CheckRange(uint64_t offset, uint64_t size, const char* address,
                  size_t alignment, bool bounded = true) const {
    const auto bits = offset | size | reinterpret_cast<uintptr_t>(address);
    FIRMLOG_CHECK(bits % alignment == 0);
    FIRMLOG_CHECK(!bounded || offset + size <= size_);
  }

  const uint64_t size_;
};

class SimulatedMedium::SimulatedFile final : public File, Handle {
 public:
  SimulatedFile(SimulatedMedium& medium, const std::string& path,
                const std::shared_ptr<Inode>& inode)
      : Handle(medium, path, inode),
        known_failures_(inode->failed_writebacks.load()) {}

  absl::StatusOr<size_t> Read(uint64_t offset, std::span<char> out) override {
    return Get(offset, out);
  }

  absl::Status Write(uint64_t offset, std::string_view bytes) override {
    return Put(Operation::kWrite, Change::kFileWrite, offset, bytes);
  }

  absl::Status Truncate(uint64_t size) override {
    return medium_.Run(Operation::kWrite, path_, [&](bool) {
      FIRMLOG_CHECK(size <= inode_->visible.size());
      medium_.free_bytes_ += inode_->visible.size() - size;
      inode_->visible.resize(size);
      inode_->unsynced.push_back({Change::kTruncate, size, ""});
      return absl::OkStatus();
    });
  }

  void Discard(uint64_t offset, uint64_t size) override {
    {
      const std::lock_guard lock(medium_.mutex_);
      if (offset >= inode_->visible.size()) return;
      size = std::min(size, inode_->visible.size() - offset);
    }
    Write(offset, std::string(size, '\0')).IgnoreError();
  }

  void StartWriteback() override {}

  absl::Status Sync() override {
    const uint64_t failures = inode_->failed_writebacks.load();
    if (known_failures_.exchange(failures) != failures) {
      return absl::InternalError("simulated writeback error in " +
                                 ParentOf(path_));
    }
    return MakeDurable([](const Change&) { return true; });
  }

  absl::StatusOr<uint64_t> SizeAtPath() override {
    if (medium_.Find(path_).value_or(nullptr) != inode_) {
      return absl::NotFoundError(path_ + " has been removed or replaced");
    }
    return medium_.FileSize(path_);
  }

  bool MayStayOpenWith(size_t others) const override {
    return others < kSpareDescriptors;
  }

 private:
  std::atomic<uint64_t> known_failures_;
};

class SimulatedMedium::SimulatedDirectory final : public Directory {
 public:
  // Under the medium's lock.
  SimulatedDirectory(SimulatedMedium& medium, std::string path, bool locked)
      : medium_(medium), path_(std::move(path)), locked_(locked) {}
  ~SimulatedDirectory() override {
    const std::lock_guard lock(medium_.mutex_);
    if (locked_) medium_.locked_.erase(path_);
  }

  absl::Status Sync() override {
    return medium_.Run(Operation::kDirectorySync, path_, [this](bool) {
      medium_.SyncNames(path_);
      return absl::OkStatus();
    });
  }

  absl::StatusOr<uint64_t> FreeBytes() override {
    const std::lock_guard lock(medium_.mutex_);
    return medium_.free_bytes_;
  }

 private:
  SimulatedMedium& medium_;
  const std::string path_;
  const bool locked_;
};

SimulatedMedium::SimulatedMedium(size_t unit_bytes, uint64_t seed)
    : traits_{"simulated", unit_bytes, true, ""}, random_(seed) {}

SimulatedMedium::~SimulatedMedium() = default;

void SimulatedMedium::SetFreeBytes(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  free_bytes_ = bytes;
}

void SimulatedMedium::FailWriteback(const std::string& path) {
  const std::lock_guard lock(mutex_);
  ++names_.at(path)->failed_writebacks;
}

void SimulatedMedium::MakeUnreadable(const std::string& path, uint64_t offset) {
  const std::lock_guard lock(mutex_);
  names_.at(path)->bad_blocks.insert(AlignDown(offset, kBlockBytes));
}

void SimulatedMedium::Crash() {
  const std::lock_guard lock(mutex_);
  crashed_ = true;
}

bool SimulatedMedium::crashed() const {
  const std::lock_guard lock(mutex_);
  return crashed_;
}

void SimulatedMedium::RestartProcess() {
  const std::lock_guard lock(mutex_);
  crashed_ = false;
  for (const auto& [path, inode] : names_) {
    for (Inode::Change& change : inode->unsynced) change.orphaned = true;
  }
}

void SimulatedMedium::RestartAfterPowerLoss() {
  const std::lock_guard lock(mutex_);
  crashed_ = false;
  for (const NameChange& change : unsynced_names_) {
    if (random_() % 2 == 0) change.ApplyTo(durable_names_);
  }
  unsynced_names_.clear();
  names_ = durable_names_;
  for (const auto& [path, inode] : names_) {
    if (!inode->unsynced.empty()) Tear(*inode);
  }
}

void SimulatedMedium::Tear(Inode& inode) {
  // In thousandths. The extremes make whole and nearly whole entries likely.
  constexpr std::array<uint64_t, 7> kSurvival = {0,   30,  500, 800,
                                                 950, 995, 1000};
  const uint64_t survival = kSurvival[random_() % kSurvival.size()];
  const auto survives = [&] { return random_() % 1000 < survival; };

  for (const Inode::Change& change : inode.unsynced) {
    if (change.kind == Inode::Change::kTruncate) {
      if (survives()) inode.durable.resize(change.offset);
      continue;
    }
    const bool region = change.kind == Inode::Change::kRegionWrite;
    const size_t atom = region && traits_.byte_addressable() ? 8 : kSectorBytes;
    const uint64_t end = change.offset + change.bytes.size();
    if (end > inode.durable.size() && survives()) inode.durable.resize(end);
    for (uint64_t at = change.offset, next = 0; at < end; at = next) {
      next = std::min(end, AlignDown(at, atom) + atom);
      if (survives()) {
        Overwrite(inode.durable, at,
                  {change.bytes.data() + (at - change.offset), next - at});
      } else if (region && atom == kSectorBytes && random_() % 8 == 0) {
        const uint64_t sector =
            AlignDown(at, kBlockBytes) + random_() % 8 * kSectorBytes;
        for (size_t i = 0; i < kSectorBytes; i += 8) {
          Store(uint64_t{random_()}, inode.durable.data() + sector + i);
        }
      }
    }
  }
  inode.unsynced.clear();
  inode.visible = inode.durable;
}

std::string SimulatedMedium::Contents(const std::string& path) const {
  const std::lock_guard lock(mutex_);
  return names_.at(path)->visible;
}

void SimulatedMedium::SetContents(const std::string& path,
                                  std::string contents) {
  const std::lock_guard lock(mutex_);
  Inode& inode = *names_.at(path);
  inode.unsynced.clear();
  inode.durable = contents;
  inode.visible = std::move(contents);
}

absl::StatusOr<std::shared_ptr<SimulatedMedium::Inode>> SimulatedMedium::Find(
    const std::string& path) const {
  const std::lock_guard lock(mutex_);
  const auto found = names_.find(path);
  if (found == names_.end()) return absl::NotFoundError("no file " + path);
  return found->second;
}

void SimulatedMedium::NameChange::ApplyTo(Names& names) const {
  names.erase(removed);
  if (!added.empty()) names[added] = inode;
}

void SimulatedMedium::ChangeName(NameChange change) {
  change.ApplyTo(names_);
  unsynced_names_.push_back(std::move(change));
}

void SimulatedMedium::SyncNames(const std::string& directory) {
  std::erase_if(unsynced_names_, [&](const NameChange& change) {
    const bool covered =
        ParentOf(change.added.empty() ? change.removed : change.added) ==
        directory;
    if (covered) change.ApplyTo(durable_names_);
    return covered;
  });
}

absl::StatusOr<std::unique_ptr<Region>> SimulatedMedium::OpenRegion(
    const std::string& path) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto inode, Find(path));
  return std::make_unique<SimulatedRegion>(*this, path, inode);
}

absl::StatusOr<std::unique_ptr<File>> SimulatedMedium::OpenFile(
    const std::string& path, OpenMode mode) {
  if (mode == OpenMode::kCreate && !Find(path).ok()) {
    FIRMLOG_RETURN_IF_ERROR(Run(Operation::kChangeName, path, [&](bool) {
      ChangeName({"", path, std::make_shared<Inode>()});
      return absl::OkStatus();
    }));
  }
  FIRMLOG_ASSIGN_OR_RETURN(const auto inode, Find(path));
  return std::make_unique<SimulatedFile>(*this, path, inode);
}

absl::Status SimulatedMedium::SyncFiles(std::span<File* const> files) {
  for (File* const file : files) FIRMLOG_RETURN_IF_ERROR(file->Sync());
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Directory>> SimulatedMedium::OpenDirectory(
    const std::string& path, bool lock) {
  const std::lock_guard guard(mutex_);
  if (!directories_.contains(path)) {
    return absl::NotFoundError("no directory " + path);
  }
  if (lock && !locked_.insert(path).second) {
    return absl::UnavailableError(path + " is locked");
  }
  return std::make_unique<SimulatedDirectory>(*this, path, lock);
}

absl::Status SimulatedMedium::CreateDirectory(const std::string& path) {
  return Run(Operation::kChangeName, path, [&](bool) {
    directories_.insert(path);
    return absl::OkStatus();
  });
}

absl::StatusOr<std::vector<std::string>> SimulatedMedium::List(
    const std::string& directory) {
  const std::lock_guard lock(mutex_);
  if (!directories_.contains(directory)) {
    return absl::NotFoundError("no directory " + directory);
  }
  std::vector<std::string> listed;
  for (const auto& [path, inode] : names_) {
    if (ParentOf(path) == directory) {
      listed.push_back(path.substr(directory.size() + 1));
    }
  }
  return listed;
}

absl::StatusOr<uint64_t> SimulatedMedium::FileSize(const std::string& path) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto inode, Find(path));
  const std::lock_guard lock(mutex_);
  return inode->visible.size();
}

absl::Status SimulatedMedium::Rename(const std::string& from,
                                     const std::string& to) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto inode, Find(from));
  return Run(Operation::kChangeName, from, [&](bool) {
    if (const auto replaced = names_.find(to); replaced != names_.end()) {
      free_bytes_ += replaced->second->visible.size();
    }
    ChangeName({from, to, inode});
    return absl::OkStatus();
  });
}

absl::Status SimulatedMedium::Remove(const std::string& path) {
  return Run(Operation::kChangeName, path, [&](bool) {
    if (const auto found = names_.find(path); found != names_.end()) {
      free_bytes_ += found->second->visible.size();
      ChangeName({path, "", nullptr});
    }
    return absl::OkStatus();
  });
}

}  // namespace firmlog::pmem
