// Each unary call of the service, and its errors.

#include <grpcpp/impl/client_unary_call.h>

#include "firmlog/limits.h"
#include "tests/server/rpc.h"

namespace firmlog::test {
namespace {

using ServiceTest = DaemonTest;

TEST_F(ServiceTest, InfoIsTheSameOverTcpAndTheSocket) {
  ASSERT_OK(rpc_.Append("log", {"a", "b"}));
  const auto info = Must(rpc_.Call(&Stub::GetInfo, ""));
  EXPECT_EQ(info.version(), FIRMLOG_VERSION);
  EXPECT_EQ(info.medium(), "emulated");
  EXPECT_EQ(info.survives(), "process crash");
  EXPECT_EQ(info.journal_bytes(), 16 * kMiB);
  EXPECT_EQ(info.log_count(), 1);
  EXPECT_EQ(info.appended_batches(), 1);
  EXPECT_EQ(info.appended_records(), 2);
  EXPECT_EQ(info.store_id().size(), 36);
  EXPECT_EQ(
      Must(Rpc(daemon_.unix_address()).Call(&Stub::GetInfo, "")).store_id(),
      info.store_id());
}

TEST_F(ServiceTest, CreatesUpdatesAndDeletesALog) {
  const v1::Log made = rpc_.Create("a", "index_keys: true max_bytes: 9000000");
  EXPECT_EQ(made.first_lsn(), 1);
  EXPECT_EQ(made.next_lsn(), 1);
  EXPECT_TRUE(Refused(rpc_.Call(&Stub::CreateLog, "log: 'a'"),
                      Reason::kLogExists, made.id()));

  ASSERT_OK(rpc_.Call(&Stub::UpdateLog,
                      "log: 'a' max_age_seconds: 60 is_protected: true"));
  const auto settings =
      Must(rpc_.Call(&Stub::DescribeLog, "log: 'a'")).log().settings();
  EXPECT_EQ(FromProto(settings), (LogSettings{.index_keys = true,
                                              .max_age_seconds = 60,
                                              .max_bytes = 9000000,
                                              .is_protected = true}));
  EXPECT_TRUE(
      Refused(rpc_.Call(&Stub::DeleteLog, "log: 'a'"), Reason::kProtected));
  ASSERT_OK(rpc_.Call(&Stub::UpdateLog, "log: 'a' is_protected: false"));
  ASSERT_OK(rpc_.Call(&Stub::DeleteLog, "log: 'a'"));

  const v1::Log again = rpc_.Create("a");
  v1::AppendRequest stale = BatchOf("a", {"x"});
  stale.set_log_id(made.id());
  EXPECT_TRUE(Refused(rpc_.Call(&Stub::Append, stale), Reason::kLogReplaced,
                      again.id()));
}

TEST_F(ServiceTest, RefusesASettingThatItDoesNotKnow) {
  EXPECT_TRUE(
      Refused(rpc_.Call(&Stub::CreateLog, "log: 'a' settings {when_full: 9}"),
              Reason::kInvalidArgument));
  EXPECT_TRUE(Refused(rpc_.Call(&Stub::UpdateLog, "log: 'log' when_full: 9"),
                      Reason::kInvalidArgument));
}

// What a client makes of a newer daemon's answer.
TEST(ConvertTest, AnUnknownWhenFullIsNotTakenForAKnownOne) {
  const auto converted = [](const std::string& text) {
    return static_cast<int>(
        FromProto(FromText<v1::LogSettings>(text)).when_full);
  };
  EXPECT_EQ(converted(""), static_cast<int>(WhenFull::kDropOldest));
  EXPECT_EQ(converted("when_full: 2"), static_cast<int>(WhenFull::kRefuse));
  EXPECT_EQ(converted("when_full: 9"), 9);
  EXPECT_EQ(converted("when_full: 257"), 255);
}

TEST_F(ServiceTest, ListsLogsAPageAtATime) {
  for (const char* name : {"p.c", "p.a", "q", "p.b"}) rpc_.Create(name);
  auto request = FromText<v1::ListLogsRequest>("prefix: 'p.' page_size: 2");
  const auto first = Must(rpc_.Call(&Stub::ListLogs, request));
  ASSERT_EQ(first.logs_size(), 2);
  EXPECT_EQ(first.logs(0).name(), "p.a");
  EXPECT_EQ(first.logs(1).name(), "p.b");
  request.set_page_token(first.next_page_token());
  const auto second = Must(rpc_.Call(&Stub::ListLogs, request));
  ASSERT_EQ(second.logs_size(), 1);
  EXPECT_EQ(second.logs(0).name(), "p.c");
  EXPECT_EQ(second.next_page_token(), "");
}

// The status of each call that names an existing log.
std::vector<absl::Status> CallEachOn(Rpc& rpc, const std::string& name) {
  const std::string log = "log: '" + name + "' ";
  return {rpc.Call(&Stub::UpdateLog, log).status(),
          rpc.Call(&Stub::DeleteLog, log).status(),
          rpc.Call(&Stub::DescribeLog, log).status(),
          rpc.Call(&Stub::Append, log + "records {}").status(),
          rpc.Read(log).status(),
          rpc.Call(&Stub::Fence, log).status(),
          rpc.Call(&Stub::Trim, log + "before_lsn: 1").status(),
          rpc.Call(&Stub::GetProducer, log + "producer: 'p'").status(),
          rpc.Call(&Stub::DeleteProducer, log + "producer: 'p'").status(),
          rpc.Call(&Stub::GetLatest, log + "key: 'k'").status(),
          rpc.Call(&Stub::SetCursor, log + "cursor: 'c'").status(),
          rpc.Call(&Stub::GetCursor, log + "cursor: 'c'").status(),
          rpc.Call(&Stub::DeleteCursor, log + "cursor: 'c'").status(),
          rpc.Call(&Stub::ListCursors, log).status()};
}

TEST_F(ServiceTest, EveryCallNamesAnUnknownLog) {
  for (const absl::Status& status : CallEachOn(rpc_, "absent")) {
    EXPECT_TRUE(Refused(status, Reason::kLogNotFound));
    EXPECT_TRUE(FailsWith(status, Reason::kLogNotFound, "\"absent\""));
  }
}

TEST_F(ServiceTest, EveryCallRefusesABadName) {
  for (const std::string& name :
       Bodies{"", "../x", "a/b", "-a", "a b", "a\\033[2J", "a\\000b",
              "caf\\303\\251", std::string(kMaxNameBytes + 1, 'a')}) {
    SCOPED_TRACE(name);
    std::vector<absl::Status> statuses = CallEachOn(rpc_, name);
    statuses.push_back(
        rpc_.Call(&Stub::CreateLog, "log: '" + name + "'").status());
    const std::string producer = "log: 'log' producer: '" + name + "'";
    const std::string cursor = "log: 'log' cursor: '" + name + "'";
    statuses.push_back(rpc_.Call(&Stub::GetProducer, producer).status());
    statuses.push_back(rpc_.Call(&Stub::SetCursor, cursor).status());
    statuses.push_back(rpc_.Read(cursor).status());
    for (const absl::Status& status : statuses) {
      EXPECT_TRUE(Refused(status, Reason::kInvalidArgument));
      EXPECT_EQ(status.message().find('\033'), std::string::npos);
    }
  }
  EXPECT_EQ(Must(rpc_.Call(&Stub::GetInfo, "")).log_count(), 1);
}

TEST_F(ServiceTest, AFailureHasItsCodeAndStandardDetails) {
  PatientContext context;
  v1::AppendResponse response;
  const grpc::Status status = rpc_.stub().Append(
      &context,
      FromText<v1::AppendRequest>("log: 'log' records {} expected_next_lsn: 5"),
      &response);
  EXPECT_EQ(status.error_code(), grpc::ABORTED);
  v1::StatusDetails details;
  ASSERT_TRUE(details.ParseFromString(status.error_details()));
  EXPECT_EQ(details.code(), grpc::ABORTED);
  ASSERT_EQ(details.details_size(), 1);
  EXPECT_EQ(details.details(0).type_url(),
            "type.googleapis.com/firmlog.v1.Error");
  v1::Error error;
  ASSERT_TRUE(error.ParseFromString(details.details(0).value()));
  EXPECT_EQ(error.reason(), v1::REASON_CONFLICT);
  EXPECT_EQ(error.outcome(), v1::OUTCOME_NOT_WRITTEN);
  EXPECT_EQ(error.actual(), 1);
  EXPECT_EQ(error.message(), status.error_message());
}

TEST_F(ServiceTest, RefusesWhatIsOverALimitAndStoresNoneOfIt) {
  const std::string largest(kMaxRecordBytes, 'x');
  std::vector<v1::AppendRequest> batches = {
      BatchOf("log", {"fine", largest + "x"}),
      BatchOf("log", {std::string(5 * kMiB, 'x')}),
      BatchOf("log", {largest, largest, largest, "x"}),
      BatchOf("log", Bodies(kMaxBatchRecords + 1))};
  batches.emplace_back(BatchOf("log", {""}))
      .mutable_records(0)
      ->set_key(std::string(kMaxKeyBytes + 1, 'k'));
  v1::Record& record =
      *batches.emplace_back(BatchOf("log", {""})).mutable_records(0);
  for (size_t i = 0; i <= kMaxHeaders; ++i) record.add_headers()->set_name("h");
  for (const v1::AppendRequest& batch : batches) {
    const auto result = rpc_.Call(&Stub::Append, batch);
    EXPECT_TRUE(FailsWith(result, Reason::kTooLarge, "limit"));
    EXPECT_EQ(DetailOf(result.status()).outcome, Outcome::kNotWritten);
  }
  EXPECT_TRUE(Refused(rpc_.Append("log", {}), Reason::kInvalidArgument));
  EXPECT_TRUE(Refused(rpc_.Call(&Stub::DescribeLog, "log: '" + largest + "'"),
                      Reason::kTooLarge));
  EXPECT_EQ(rpc_.NextLsn("log"), 1);
}

absl::Status CallWithBytes(Rpc& rpc, const std::string& method,
                           const std::string& bytes) {
  const std::string path = "/firmlog.v1.LogService/" + method;
  const grpc::Slice slice(bytes);
  PatientContext context;
  grpc::ByteBuffer response;
  return FromGrpcStatus(grpc::internal::BlockingUnaryCall(
      rpc.channel().get(),
      {path.c_str(), grpc::internal::RpcMethod::NORMAL_RPC}, &context,
      grpc::ByteBuffer(&slice, 1), &response));
}

TEST_F(ServiceTest, RefusesATruncatedMessage) {
  const std::string whole = BatchOf("log", {"body"}).SerializeAsString();
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_TRUE(Refused(CallWithBytes(rpc_, "Append", whole.substr(0, size)),
                        Reason::kInvalidArgument));
  }
  EXPECT_TRUE(Refused(CallWithBytes(rpc_, "CreateLog", whole.substr(0, 3)),
                      Reason::kInvalidArgument));
}

TEST_F(ServiceTest, RefusesAnAppendWithAFieldThatItDoesNotKnow) {
  // Field 31, in each of the four wire types.
  for (const std::string field :
       {"\xf8\x01\x01", "\xf9\x01........", "\xfa\x01\x01?", "\xfd\x01...."}) {
    for (int depth = 0; depth < 3; ++depth) {
      v1::AppendRequest batch = BatchOf("log", {"body"});
      v1::Record& record = *batch.mutable_records(0);
      record.add_headers()->set_name("name");
      const std::array<google::protobuf::Message*, 3> parts = {
          &batch, &record, record.mutable_headers(0)};
      ASSERT_TRUE(parts[depth]->MergeFromString(field));
      const absl::Status status = rpc_.Call(&Stub::Append, batch).status();
      EXPECT_TRUE(Refused(status, Reason::kInvalidArgument));
      EXPECT_NE(status.message().find("field 31"), std::string::npos) << status;
    }
  }
  // What a read has set is known, so a record can be copied as it came.
  v1::AppendRequest batch = BatchOf("log", {"copy"});
  batch.mutable_records(0)->set_lsn(7);
  batch.mutable_records(0)->set_time_unix_nanos(7);
  EXPECT_OK(rpc_.Call(&Stub::Append, batch));
  EXPECT_EQ(Must(rpc_.Read("log: 'log'")), Bodies{"copy"});
}

TEST_F(ServiceTest, AProducersRetryIsStoredOnce) {
  const auto send = [this](int sequence, const std::string& body) {
    v1::AppendRequest batch = BatchOf("log", {body, body});
    batch.set_producer("p");
    batch.set_sequence(sequence);
    return rpc_.Call(&Stub::Append, batch);
  };
  const auto first = Must(send(1, "a"));
  const auto retry = Must(send(1, "a"));
  EXPECT_FALSE(first.duplicate());
  EXPECT_TRUE(retry.duplicate());
  EXPECT_EQ(retry.first_lsn(), 1);
  EXPECT_EQ(retry.last_lsn(), 2);
  EXPECT_EQ(retry.time_unix_nanos(), first.time_unix_nanos());
  EXPECT_TRUE(Refused(send(1, "b"), Reason::kSequenceReused, 3));
  EXPECT_TRUE(Refused(send(4, "b"), Reason::kSequenceGap, 3));
  for (int i = 1; i <= 64; ++i) ASSERT_OK(send(1 + 2 * i, "b"));
  EXPECT_TRUE(FailsWith(send(1, "a"), Reason::kSequenceExpired));

  const std::string producer = "log: 'log' producer: 'p'";
  const auto position = Must(rpc_.Call(&Stub::GetProducer, producer));
  EXPECT_EQ(position.next_sequence(), 131);
  EXPECT_EQ(position.last_lsn(), 130);
  ASSERT_OK(rpc_.Call(&Stub::DeleteProducer, producer));
  EXPECT_EQ(Must(rpc_.Call(&Stub::GetProducer, producer)).next_sequence(), 1);
}

TEST_F(ServiceTest, AFencedLogNeedsItsToken) {
  ASSERT_OK(rpc_.Append("log", {"a"}));
  const auto fence =
      Must(rpc_.Call(&Stub::Fence, "log: 'log' expected_token: 0"));
  const uint64_t token = fence.fence_token();
  EXPECT_EQ(fence.next_lsn(), 2);
  for (const absl::Status& status :
       {rpc_.Append("log", {"b"}).status(),
        rpc_.Call(&Stub::Fence, "log: 'log' expected_token: 0").status(),
        rpc_.Call(&Stub::Trim, "log: 'log' before_lsn: 2").status(),
        rpc_.Call(&Stub::DeleteLog, "log: 'log'").status()}) {
    EXPECT_TRUE(Refused(status, Reason::kFenced, token));
  }
  const std::string log = "log: 'log' fence_token: " + std::to_string(token);
  EXPECT_OK(rpc_.Call(&Stub::Append, log + " records {}"));
  EXPECT_EQ(Must(rpc_.Call(&Stub::Trim, log + " before_lsn: 2")).first_lsn(),
            2);
  EXPECT_OK(rpc_.Call(&Stub::DeleteLog, log));
}

TEST_F(ServiceTest, KeysHaveALatestRecordAndConditions) {
  rpc_.Create("keys", "index_keys: true");
  const std::string batch =
      "log: 'keys' records {key: 'k' body: 'v' headers {name: 'h' value: 'x'}}";
  ASSERT_OK(rpc_.Call(&Stub::Append, batch + " expected_key_lsn: 0"));
  EXPECT_TRUE(Refused(rpc_.Call(&Stub::Append, batch + " expected_key_lsn: 0"),
                      Reason::kConflict, 1));
  ASSERT_OK(rpc_.Call(&Stub::Append, batch + " expected_key_lsn: 1"));

  const auto latest = Must(rpc_.Call(&Stub::GetLatest, "log: 'keys' key: 'k'"));
  EXPECT_EQ(latest.lsn(), 2);
  EXPECT_EQ(latest.record().lsn(), 2);
  EXPECT_EQ(latest.record().body(), "v");
  EXPECT_EQ(latest.record().headers(0).value(), "x");
  const auto fresh = Must(rpc_.Call(&Stub::GetLatest, "log: 'keys' key: 'n'"));
  EXPECT_EQ(fresh.lsn(), 0);
  EXPECT_FALSE(fresh.has_record());
  EXPECT_TRUE(Refused(rpc_.Call(&Stub::GetLatest, "log: 'log' key: 'k'"),
                      Reason::kInvalidArgument));
}

TEST_F(ServiceTest, CursorsMoveAndHoldBackATrim) {
  ASSERT_OK(rpc_.Append("log", {"a", "b", "c"}));
  const std::string cursor = "log: 'log' cursor: 'c' ";
  ASSERT_OK(rpc_.Call(&Stub::SetCursor,
                      cursor + "next_lsn: 2 holds: true expected_next_lsn: 0"));
  EXPECT_TRUE(Refused(
      rpc_.Call(&Stub::SetCursor, cursor + "next_lsn: 3 expected_next_lsn: 1"),
      Reason::kConflict, 2));
  EXPECT_TRUE(Refused(rpc_.Call(&Stub::SetCursor, cursor + "next_lsn: 5"),
                      Reason::kOutOfRange, 4));
  EXPECT_EQ(Must(rpc_.Call(&Stub::GetCursor, cursor)).cursor().lag(), 2);
  const auto listed = Must(rpc_.Call(&Stub::ListCursors, "log: 'log'"));
  ASSERT_EQ(listed.cursors_size(), 1);
  EXPECT_TRUE(listed.cursors(0).holds());

  const auto trim = Must(rpc_.Call(&Stub::Trim, "log: 'log' before_lsn: 4"));
  EXPECT_EQ(trim.first_lsn(), 2);
  EXPECT_EQ(trim.held_by(), "c");
  ASSERT_OK(rpc_.Call(&Stub::DeleteCursor, cursor));
  EXPECT_TRUE(
      Refused(rpc_.Call(&Stub::GetCursor, cursor), Reason::kCursorNotFound));
}

TEST_F(ServiceTest, AQuotaRefuses) {
  rpc_.Create("small", "max_bytes: 1000 when_full: WHEN_FULL_REFUSE");
  EXPECT_TRUE(Refused(rpc_.Append("small", {std::string(2000, 'x')}),
                      Reason::kQuotaExceeded));
}

}  // namespace
}  // namespace firmlog::test
