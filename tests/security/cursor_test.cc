// Who may change a holding cursor.

#include "tests/security/fixture.h"

namespace firmlog::test {
namespace {

class CursorRightsTest : public SecurityTest {
 protected:
  // Each token but "next" is also the name of its caller.
  std::string Rules(const std::string& billing = "billing") {
    return Token(billing) + ":billing hold *\n" + Token("search") +
           " hold *\n" + Token("ann") + " read *\n" + Token("bob") +
           " read,append *\n" + Token("root") + " admin *\n";
  }

  void StartWithRecords(const std::string& rules) {
    Start({AccessFlag(rules)}, {"log"});
    for (const char* body : {"1", "2", "3"})
      Must(As("root").Append("log", body));
  }

  Client& As(const std::string& token) {
    client_ = Must(WithToken(token));
    return *client_;
  }

  absl::Status Set(const std::string& token, const std::string& cursor,
                   const CursorUpdate& update) {
    return As(token).SetCursor("log", cursor, update).status();
  }

 private:
  std::unique_ptr<Client> client_;
};

TEST_F(CursorRightsTest, OnlyItsOwnerOrAnAdminChangesAHoldingCursor) {
  StartWithRecords(Rules());
  ASSERT_OK(Set("ann", "a", {.holds = true}));
  ASSERT_OK(Set("billing", "b", {.holds = true}));
  const auto expect_guarded = [this] {
    for (const char* other : {"bob", "search"}) {
      for (const char* cursor : {"a", "b"}) {
        EXPECT_TRUE(
            Denied(Set(other, cursor, {.next_lsn = 4}), "another caller"));
        EXPECT_TRUE(Denied(Set(other, cursor, {.holds = false})));
        EXPECT_TRUE(Denied(As(other).DeleteCursor("log", cursor)));
      }
    }
  };
  expect_guarded();
  // From the journal, and then from a checkpoint. An admin's move keeps owners.
  daemon_->Restart();
  EXPECT_OK(Set("root", "a", {.next_lsn = 2, .holds = true}));
  ASSERT_EQ(daemon_->Stop(), 0);
  AccessFlag(Rules("next"));
  daemon_->Start();
  expect_guarded();
  EXPECT_EQ(Must(As("root").Trim("log", 4)).first_lsn, 1);
  EXPECT_OK(Set("next", "b", {.next_lsn = 3}));
  EXPECT_OK(Set("ann", "a", {.next_lsn = 2, .holds = false}));
  EXPECT_OK(Set("bob", "a", {.next_lsn = 1}));
}

TEST_F(CursorRightsTest, ACursorWithNoOwnerTakesTheHoldRightAndStaysSo) {
  StartWithRecords(Rules());
  ASSERT_OK(Set("root", "c", {.holds = true}));
  EXPECT_TRUE(Denied(Set("ann", "c", {.next_lsn = 4}), "the right \"hold\""));
  EXPECT_TRUE(Denied(Set("ann", "c", {.holds = false})));
  EXPECT_OK(Set("billing", "c", {.next_lsn = 2, .holds = true}));
  EXPECT_OK(Set("search", "c", {.next_lsn = 3}));
}

TEST_F(CursorRightsTest, ReadingAloneNeitherDropsRecordsNorTakesACursorOver) {
  StartWithRecords(Rules());
  ASSERT_OK(Set("bob", "plain", {}));
  EXPECT_TRUE(Denied(Set("ann", "plain", {.holds = true})));

  ASSERT_OK(As("root").UpdateLog("log", {.trim_consumed = true}));
  EXPECT_TRUE(Denied(Set("ann", "new", {.next_lsn = 4, .holds = true})));
  // Nor beside another holder, which it might outlast.
  ASSERT_OK(Set("billing", "b", {.holds = true}));
  EXPECT_TRUE(Denied(Set("ann", "new", {.holds = true})));
  EXPECT_OK(Set("ann", "new", {.next_lsn = 4}));
}

TEST_F(CursorRightsTest, TheOwnerIsTheIdentityWithTheRightAndThenWithAName) {
  StartWithRecords(Rules() + ThisUser() + " read *\n");
  const auto set = [this](const std::string& token, const std::string& cursor) {
    return Must(Client::Connect(daemon_->ring_address(), {.token = token}))
        ->SetCursor("log", cursor, {.holds = true});
  };
  ASSERT_OK(set("search", "tokens"));
  ASSERT_OK(set("ann", "users"));
  EXPECT_TRUE(Denied(set("", "tokens")));
  EXPECT_OK(set("bob", "users"));
}

}  // namespace
}  // namespace firmlog::test
