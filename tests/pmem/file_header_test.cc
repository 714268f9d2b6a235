#include "pmem/file_header.h"

#include <string>

#include "absl/strings/escaping.h"
#include "pmem/bytes.h"
#include "pmem/digest.h"
#include "tests/pmem/harness.h"

namespace firmlog::pmem {
namespace {

constexpr char kJournalPath[] = "/store/journal";
constexpr FileLabel kJournalLabel =
    RegionLabel(FileKind::kJournal, kTestStore, 5, 2 * kBlockBytes);

// A header that some other firmlog wrote.
template <typename Edit>
std::string Edited(Edit edit) {
  FileHeader header = MakeFileHeader(kJournalLabel);
  edit(header);
  header.crc = 0;
  header.crc = Crc32c(0, BytesOf(header));
  return std::string(BytesOf(header));
}

template <typename Edit>
absl::Status CheckEdited(Edit edit) {
  return CheckFileHeader(Edited(edit), kJournalLabel, "the/path");
}

TEST(FileHeader, HasTheseBytes) {
  const std::string bytes(BytesOf(MakeFileHeader(kJournalLabel)));
  EXPECT_EQ(absl::BytesToHexString(bytes),
            "4649524d4c4f470a0100000000000000000000000f918e990300000000000000"
            "0102030405060708090a0b0c0000000005000000000000000020000000000000");
}

TEST(FileHeader, RefusesANewerFormat) {
  EXPECT_TRUE(
      Fails(CheckEdited([](FileHeader& h) { h.version = kFormatVersion + 1; }),
            absl::StatusCode::kFailedPrecondition,
            "the/path has format version 3, newer"));
}

TEST(FileHeader, RefusesOnlyRequiredFeatures) {
  EXPECT_OK(CheckEdited([](FileHeader& h) { h.optional_features = 4; }));
  EXPECT_TRUE(Fails(CheckEdited([](FileHeader& h) { h.required_features = 4; }),
                    absl::StatusCode::kFailedPrecondition,
                    "the/path needs features (0x4)"));
}

TEST(FileHeader, ANewerFormatIsNotDamage) {
  const auto has_label = [](const std::string& bytes) {
    return HasLabel(bytes, kJournalLabel, "the/path");
  };
  EXPECT_TRUE(
      Must(has_label(Edited([](FileHeader& h) { h.optional_features = 4; }))));
  EXPECT_FALSE(
      Must(has_label(Edited([](FileHeader& h) { h.label.store[0] = 9; }))));
  std::string newer =
      Edited([](FileHeader& h) { h.version = kFormatVersion + 1; });
  EXPECT_TRUE(
      Fails(has_label(newer), absl::StatusCode::kFailedPrecondition, "newer"));
  newer[offsetof(FileHeader, version)] = kFormatVersion + 2;
  EXPECT_FALSE(Must(has_label(newer)));
}

TEST(FileHeader, NamesBothStoresWhenTheyDiffer) {
  EXPECT_TRUE(
      Fails(CheckEdited([](FileHeader& h) { h.label.store[0] = 0xff; }),
            absl::StatusCode::kFailedPrecondition,
            "to ff020304-0506-0708-090a-0b0c00000000, not to 01020304-"));
}

TEST(FileHeader, RefusesAnyFlippedBitOrMissingByte) {
  const std::string whole(BytesOf(MakeFileHeader(kJournalLabel)));
  EXPECT_EQ(Must(ParseFileHeader(whole, "path")), kJournalLabel);
  for (size_t bit = 0; bit < whole.size() * 8; ++bit) {
    std::string bytes = whole;
    bytes[bit / 8] ^= 1 << (bit % 8);
    EXPECT_NE(ParseFileHeader(bytes, "path").status().message().find("damaged"),
              std::string::npos)
        << bit;
    EXPECT_TRUE(Fails(ParseFileHeader(whole.substr(0, bit / 8), "path"),
                      absl::StatusCode::kDataLoss));
  }
}

absl::Status CreateJournalFile(Medium& medium) {
  return CreateLabelledFile(medium, kJournalPath, kJournalLabel,
                            2 * kBlockBytes);
}

TEST(LabelledFile, MustHaveItsKindIndexAndSize) {
  const auto medium = NewSimulation(kBlockBytes, 1);
  const auto open = [&](FileKind kind, uint64_t index) {
    return OpenLabelledRegion(*medium, kJournalPath, kind, kTestStore, index);
  };
  constexpr auto kLoss = absl::StatusCode::kDataLoss;
  EXPECT_TRUE(Fails(open(FileKind::kJournal, 5), kLoss, "is missing"));
  ASSERT_OK(CreateJournalFile(*medium));
  EXPECT_OK(open(FileKind::kJournal, 5));
  EXPECT_TRUE(Fails(open(FileKind::kJournal, 6), kLoss, kJournalPath));
  EXPECT_TRUE(Fails(open(FileKind::kPages, 5), kLoss, kJournalPath));
  for (const size_t size : {kBlockBytes, size_t{100}, size_t{0}}) {
    medium->SetContents(kJournalPath,
                        medium->Contents(kJournalPath).substr(0, size));
    EXPECT_TRUE(Fails(open(FileKind::kJournal, 5), kLoss, kJournalPath));
  }
}

TEST(LabelledFile, IsWholeOrAbsentAfterAPowerLoss) {
  int present = 0;
  for (uint64_t seed = 0; seed < 400; ++seed) {
    const auto medium = NewSimulation(kBlockBytes, seed);
    CrashAfter(*medium, seed % 8);
    CreateJournalFile(*medium).IgnoreError();
    medium->SetHook(nullptr);
    medium->RestartAfterPowerLoss();
    if (!medium->FileSize(kJournalPath).ok()) continue;
    ++present;
    ASSERT_OK(OpenLabelledRegion(*medium, kJournalPath, FileKind::kJournal,
                                 kTestStore, 5));
  }
  EXPECT_GT(present, 0);
}

TEST(LabelledFile, LeavesNothingOnAFullDisk) {
  const auto medium = NewSimulation(kBlockBytes, 1);
  medium->SetFreeBytes(kBlockBytes);
  EXPECT_TRUE(
      Fails(CreateJournalFile(*medium), absl::StatusCode::kResourceExhausted));
  EXPECT_TRUE(Must(medium->List(kTestDirectory)).empty());
}

}  // namespace
}  // namespace firmlog::pmem
