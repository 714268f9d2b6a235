#include "pmem/control_block.h"

#include "pmem/check.h"
#include "pmem/digest.h"

namespace firmlog::pmem {
namespace {

constexpr std::array<uint64_t, 2> kCopyOffsets = {kBlockBytes, 2 * kBlockBytes};
constexpr uint64_t kFamOffset = 3 * kBlockBytes;
constexpr uint64_t kControlFileBytes = 4 * kBlockBytes;

}  // namespace

absl::Status ControlBlock::Create(Medium& medium, const std::string& path,
                                  const StoreId& store, const Value& value) {
  FIRMLOG_RETURN_IF_ERROR(CreateLabelledFile(
      medium, path,
      RegionLabel(FileKind::kControl, store, 0, kControlFileBytes),
      kControlFileBytes));
  FIRMLOG_ASSIGN_OR_RETURN(auto region, medium.OpenRegion(path));
  return ControlBlock(std::move(region), medium.traits().byte_addressable())
      .Write(value);
}

absl::StatusOr<ControlBlock> ControlBlock::Open(Medium& medium,
                                                const std::string& path,
                                                const StoreId& store) {
  FIRMLOG_ASSIGN_OR_RETURN(
      auto region,
      OpenLabelledRegion(medium, path, FileKind::kControl, store, 0));
  ControlBlock block(std::move(region), medium.traits().byte_addressable());
  FIRMLOG_RETURN_IF_ERROR(block.ReadCopies());
  if (block.current_.writes == 0) {
    return absl::DataLossError(path + " is corrupt: it has no intact copy");
  }
  return block;
}

uint32_t ControlBlock::CrcOf(const Copy& copy) {
  return Crc32c(0, BytesOf(copy).substr(0, offsetof(Copy, crc)));
}

absl::Status ControlBlock::ReadCopies() {
  const BlockBuffer file(kControlFileBytes);
  FIRMLOG_RETURN_IF_ERROR(region_->Read(0, file.span()));
  const auto take_if_newest = [this](const Copy& copy) {
    if (copy.crc != CrcOf(copy) || copy.writes <= current_.writes) return false;
    current_ = copy;
    return true;
  };
  for (size_t i = 0; i < kCopyOffsets.size(); ++i) {
    if (take_if_newest(Load<Copy>(file.data() + kCopyOffsets[i]))) {
      first_block_ = 1 - i;
    }
  }
  fam_ = Load<decltype(fam_)>(file.data() + kFamOffset);
  if (!FamRollBack(fam_)) fam_ = {};
  std::array<char, sizeof(Copy)> bytes{};
  FamRead(fam_, bytes);
  take_if_newest(Load<Copy>(bytes.data()));
  return absl::OkStatus();
}

absl::Status ControlBlock::Write(const Value& value) {
  if (!written_) {
    // What Open() saw may be only in a cache, or may be a roll-back.
    FIRMLOG_RETURN_IF_ERROR(use_fam_ ? WriteFam() : region_->Barrier());
  }
  current_.value = value;
  ++current_.writes;
  current_.crc = CrcOf(current_);
  for (const size_t block : {first_block_, 1 - first_block_}) {
    if (use_fam_) FamUpdate(fam_, BytesOf(current_));
    FIRMLOG_RETURN_IF_ERROR(
        use_fam_ ? WriteFam()
                 : WriteBlock(kCopyOffsets[block], BytesOf(current_)));
  }
  if (written_) return absl::OkStatus();
  written_ = true;
  // The other form holds a stale value if the store has changed medium.
  FIRMLOG_RETURN_IF_ERROR(use_fam_
                              ? region_->Zero(kCopyOffsets[0], 2 * kBlockBytes)
                              : region_->Zero(kFamOffset, kBlockBytes));
  return region_->Barrier();
}

absl::Status ControlBlock::WriteFam() {
  return WriteBlock(kFamOffset, BytesOf(fam_));
}

absl::Status ControlBlock::WriteBlock(uint64_t offset, std::string_view bytes) {
  const BlockBuffer block(kBlockBytes);
  block.Clear();
  StoreBytes(bytes, block.data());
  const size_t size =
      use_fam_ ? AlignUp(bytes.size(), kLineBytes) : kBlockBytes;
  return region_->Persist(offset, block.view().substr(0, size));
}

}  // namespace firmlog::pmem
