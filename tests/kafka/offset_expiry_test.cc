#include "server/kafka/groups/offset_expiry.h"

#include <gtest/gtest.h>

#include <thread>

#include "server/kafka/topics/committed_offset.h"
#include "tests/engine/driver.h"
#include "tests/support/status_macros.h"
#include "tests/support/temp_dir.h"

namespace firmlog::kafka {
namespace {

TEST(OffsetExpiryTest, OnlyOldOffsetsOfGroupsThatAreGoneAreDeleted) {
  const test::TempDir directory;
  const auto medium = test::Must(
      pmem::OpenMedium(pmem::MediumKind::kEmulated, directory.path()));
  const auto engine = test::Must(engine::Engine::Open(
      *medium, {.data_dir = directory / "data", .journal_bytes = 16 << 20}));
  ASSERT_OK(engine->CreateLog("t", {}).Wait());
  constexpr std::chrono::sys_seconds kNow(std::chrono::days(20'000));
  const auto commit = [&](const std::string& group, std::chrono::days age,
                          bool holds = false) {
    const std::string note =
        NoteOf({group, 0, "", (kNow - age).time_since_epoch().count()}, 1);
    test::OwnedAppend move(
        {"",
         test::CommitOp{.cursors = {{"t",
                                     {.cursor = group,
                                      .update = {.next_lsn = 1, .holds = holds},
                                      .note = note}}}}});
    move.SubmitTo(*engine);
    while (!move.done()) std::this_thread::yield();
    ASSERT_OK(move.status);
  };
  constexpr auto kOld = kOffsetRetention + std::chrono::days(1);
  commit("gone", kOld);
  commit("holding", kOld, /*holds=*/true);
  commit("live", kOld);
  commit("moved", kOld);
  commit("recent", kOffsetRetention);
  test::OwnedAppend record("t", {{{"", "x"}}});
  record.SubmitTo(*engine);
  ASSERT_OK(engine->SetCursor("t", "moved", {.next_lsn = 2}).Wait());
  ASSERT_OK(engine->SetCursor("t", "native", {}).Wait());

  Coordinator::Counts counts;
  Coordinator coordinator([] { return 0; }, counts);
  security::Guard guard;
  security::Caller caller(guard, {});
  coordinator.With("live", caller, [](Group& group, Instant now) {
    group.Join(
        {.request = {"live", INT32_MAX, 1, {}, "consumer", {{"range"}}},
         .new_id = "m"},
        [](const auto&) {}, now);
    return Error::kNone;
  });
  OffsetExpiry(*engine, coordinator).Run(kNow);

  std::string left;
  for (const CursorInfo& cursor : test::Must(engine->ListCursors("t")))
    left += cursor.name + " ";
  EXPECT_EQ(left, "holding live moved native recent ");
}

}  // namespace

}  // namespace firmlog::kafka
