#include "firmlog/error.h"

#include <cstring>
#include <set>

#include "gtest/gtest.h"

namespace firmlog {
namespace {

TEST(ErrorTest, CarriesItsDetail) {
  const absl::Status status =
      MakeError({Reason::kCorrupt, Outcome::kUnknown, 500, 501}, "damaged");
  EXPECT_EQ(status.code(), absl::StatusCode::kDataLoss);
  EXPECT_EQ(status.message(), "damaged");
  const ErrorDetail detail = DetailOf(status);
  EXPECT_EQ(detail.reason, Reason::kCorrupt);
  EXPECT_EQ(detail.outcome, Outcome::kUnknown);
  EXPECT_EQ(detail.actual, 500U);
  EXPECT_EQ(detail.actual_end, 501U);
}

TEST(ErrorTest, EveryReasonIsAFailureWithItsOwnName) {
  std::set<std::string_view> names;
  for (int i = 0; i <= static_cast<int>(Reason::kCancelled); ++i) {
    const auto reason = static_cast<Reason>(i);
    const absl::Status status = Refusal(reason, "no", 7);
    EXPECT_TRUE(HasReason(status, reason));
    EXPECT_EQ(DetailOf(status).outcome, Outcome::kNotWritten);
    EXPECT_EQ(DetailOf(status).actual, 7U);
    EXPECT_TRUE(names.insert(ReasonName(reason)).second);
  }
  EXPECT_EQ(ReasonName(Reason::kLogNotFound), "log_not_found");
  EXPECT_EQ(ReasonName(Reason::kDiskFull), "disk_full");
}

TEST(ErrorTest, AReasonFromANewerDaemonIsStillAFailure) {
  const auto reason = static_cast<Reason>(999);
  EXPECT_EQ(Refusal(reason, "new").code(), absl::StatusCode::kUnknown);
  EXPECT_EQ(ReasonName(reason), "unspecified");
}

TEST(ErrorTest, APlainStatusHasAnUnknownOutcome) {
  const ErrorDetail detail = DetailOf(absl::UnavailableError("gone"));
  EXPECT_EQ(detail.reason, Reason::kUnavailable);
  EXPECT_EQ(detail.outcome, Outcome::kUnknown);
  EXPECT_TRUE(HasReason(absl::UnauthenticatedError("from a proxy"),
                        Reason::kPermissionDenied));
  EXPECT_FALSE(HasReason(absl::OkStatus(), Reason::kUnspecified));
}

TEST(ErrorTest, EqualErrorsCompareEqualWhateverTheirPadding) {
  ErrorDetail detail;
  std::memset(static_cast<void*>(&detail), 0xff, sizeof(detail));
  detail.reason = Reason::kConflict;
  detail.outcome = Outcome::kNotWritten;
  detail.actual = 7;
  detail.actual_end = 0;
  EXPECT_EQ(MakeError(detail, "no"), Refusal(Reason::kConflict, "no", 7));
}

}  // namespace
}  // namespace firmlog
