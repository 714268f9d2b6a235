#include "proto/convert.h"

#include <grpcpp/support/status.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/synchronization/mutex.h"
#include "firmlog/error.h"

namespace firmlog {
namespace {

template <typename Ours, typename Theirs>
constexpr bool Agree(Ours ours, Theirs theirs) {
  return static_cast<int>(ours) == static_cast<int>(theirs);
}

static_assert(Agree(Reason::kUnspecified, v1::REASON_UNSPECIFIED));
static_assert(Agree(Reason::kInvalidArgument, v1::REASON_INVALID_ARGUMENT));
static_assert(Agree(Reason::kTooLarge, v1::REASON_TOO_LARGE));
static_assert(Agree(Reason::kLogNotFound, v1::REASON_LOG_NOT_FOUND));
static_assert(Agree(Reason::kLogExists, v1::REASON_LOG_EXISTS));
static_assert(Agree(Reason::kLogReplaced, v1::REASON_LOG_REPLACED));
static_assert(Agree(Reason::kConflict, v1::REASON_CONFLICT));
static_assert(Agree(Reason::kFenced, v1::REASON_FENCED));
static_assert(Agree(Reason::kSequenceGap, v1::REASON_SEQUENCE_GAP));
static_assert(Agree(Reason::kSequenceExpired, v1::REASON_SEQUENCE_EXPIRED));
static_assert(Agree(Reason::kSequenceReused, v1::REASON_SEQUENCE_REUSED));
static_assert(Agree(Reason::kAborted, v1::REASON_ABORTED));
static_assert(Agree(Reason::kTrimmed, v1::REASON_TRIMMED));
static_assert(Agree(Reason::kOutOfRange, v1::REASON_OUT_OF_RANGE));
static_assert(Agree(Reason::kCursorNotFound, v1::REASON_CURSOR_NOT_FOUND));
static_assert(Agree(Reason::kProtected, v1::REASON_PROTECTED));
static_assert(Agree(Reason::kQuotaExceeded, v1::REASON_QUOTA_EXCEEDED));
static_assert(Agree(Reason::kDiskFull, v1::REASON_DISK_FULL));
static_assert(Agree(Reason::kLimitReached, v1::REASON_LIMIT_REACHED));
static_assert(Agree(Reason::kCorrupt, v1::REASON_CORRUPT));
static_assert(Agree(Reason::kUnavailable, v1::REASON_UNAVAILABLE));
static_assert(Agree(Reason::kPermissionDenied, v1::REASON_PERMISSION_DENIED));
static_assert(Agree(Reason::kDeadlineExceeded, v1::REASON_DEADLINE_EXCEEDED));
static_assert(Agree(Reason::kCancelled, v1::REASON_CANCELLED));
static_assert(Agree(Reason::kNotLeader, v1::REASON_NOT_LEADER));
static_assert(Agree(Reason::kTooFewReplicas, v1::REASON_TOO_FEW_REPLICAS));
static_assert(Agree(Reason::kQueueNotFound, v1::REASON_QUEUE_NOT_FOUND));
static_assert(Agree(Reason::kQueueExists, v1::REASON_QUEUE_EXISTS));
static_assert(Agree(Reason::kLeaseLost, v1::REASON_LEASE_LOST));
static_assert(Agree(Reason::kLeaseLost, v1::Reason_MAX));
static_assert(Agree(Outcome::kNotWritten, v1::OUTCOME_NOT_WRITTEN));
static_assert(Agree(Outcome::kUnknown, v1::OUTCOME_UNKNOWN));
static_assert(Agree(WhenFull::kDropOldest, v1::WHEN_FULL_DROP_OLDEST));
static_assert(Agree(WhenFull::kRefuse, v1::WHEN_FULL_REFUSE));
static_assert(Agree(WhenFull::kRefuse, v1::WhenFull_MAX));
static_assert(Agree(absl::StatusCode::kCancelled, grpc::CANCELLED));
static_assert(Agree(absl::StatusCode::kUnauthenticated, grpc::UNAUTHENTICATED));

constexpr char kErrorTypeUrl[] = "type.googleapis.com/firmlog.v1.Error";

// A status holds its message three times, and stock clients refuse trailers of
// more than 8 KiB.
constexpr size_t kMaxErrorMessageBytes = 1000;

template <typename T>
std::optional<T> OptionalIf(bool present, T value) {
  return present ? std::optional<T>(value) : std::nullopt;
}

std::optional<WhenFull> GivenWhenFull(v1::WhenFull when_full) {
  // A value that does not fit must not wrap round to a known one.
  const uint32_t value =
      std::min<uint32_t>(static_cast<uint32_t>(when_full), UINT8_MAX);
  return OptionalIf(when_full != v1::WHEN_FULL_UNSPECIFIED,
                    static_cast<WhenFull>(value));
}

// A protobuf string must be UTF-8, and a path in a message need not be.
std::string AsciiMessage(absl::string_view message) {
  std::string ascii;
  for (const char c : message) {
    if (ascii.size() >= kMaxErrorMessageBytes) return ascii + "...";
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x80) {
      ascii.push_back(c);
    } else {
      absl::StrAppendFormat(&ascii, "\\x%02x", byte);
    }
  }
  return ascii;
}

}  // namespace

void InitGrpcProcess() {
  // Debian builds abseil with its deadlock detector on. It slows every lock
  // that gRPC takes, and aborts on orders that gRPC uses safely.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

void ToProto(const LogSettings& settings, v1::LogSettings& out) {
  out.set_index_keys(settings.index_keys);
  out.set_max_age_seconds(settings.max_age_seconds);
  out.set_max_bytes(settings.max_bytes);
  out.set_when_full(static_cast<v1::WhenFull>(settings.when_full));
  out.set_trim_consumed(settings.trim_consumed);
  out.set_is_protected(settings.is_protected);
  out.set_forget_keys(settings.forget_keys);
}

LogSettings FromProto(const v1::LogSettings& settings) {
  return {
      .index_keys = settings.index_keys(),
      .max_age_seconds = settings.max_age_seconds(),
      .max_bytes = settings.max_bytes(),
      .when_full =
          GivenWhenFull(settings.when_full()).value_or(WhenFull::kDropOldest),
      .trim_consumed = settings.trim_consumed(),
      .is_protected = settings.is_protected(),
      .forget_keys = settings.forget_keys()};
}

void ToProto(const LogInfo& log, v1::Log& out) {
  out.set_name(log.name);
  out.set_id(log.id);
  out.set_first_lsn(log.first_lsn);
  out.set_next_lsn(log.next_lsn);
  out.set_stored_bytes(log.stored_bytes);
  out.set_created_unix_nanos(log.created_unix_nanos);
  out.set_last_append_unix_nanos(log.last_append_unix_nanos);
  out.set_fence_token(log.fence_token);
  out.set_key_count(log.key_count);
  ToProto(log.settings, *out.mutable_settings());
  out.set_held_by(log.held_by);
  out.set_previous_id(log.previous_id);
  out.set_rewound_to_lsn(log.rewound_to_lsn);
  out.set_disk_bytes(log.disk_bytes);
  out.set_tiered_bytes(log.tiered_bytes);
}

LogInfo FromProto(const v1::Log& log) {
  return {.name = log.name(),
          .id = log.id(),
          .first_lsn = log.first_lsn(),
          .next_lsn = log.next_lsn(),
          .stored_bytes = log.stored_bytes(),
          .created_unix_nanos = log.created_unix_nanos(),
          .last_append_unix_nanos = log.last_append_unix_nanos(),
          .fence_token = log.fence_token(),
          .key_count = log.key_count(),
          .settings = FromProto(log.settings()),
          .held_by = log.held_by(),
          .previous_id = log.previous_id(),
          .rewound_to_lsn = log.rewound_to_lsn(),
          .disk_bytes = log.disk_bytes(),
          .tiered_bytes = log.tiered_bytes()};
}

void ToProto(const LogPage& page, v1::ListLogsResponse& out) {
  for (const LogInfo& log : page.logs) ToProto(log, *out.add_logs());
  out.set_next_page_token(page.next_page_token);
}

LogPage FromProto(const v1::ListLogsResponse& page) {
  LogPage out{.next_page_token = page.next_page_token()};
  for (const v1::Log& log : page.logs()) out.logs.push_back(FromProto(log));
  return out;
}

void ToProto(const ServerInfo& info, v1::GetInfoResponse& out) {
  out.set_version(info.version);
  out.set_store_id(info.store_id);
  out.set_medium(info.medium);
  out.set_survives(info.survives);
  out.set_journal_bytes(info.journal_bytes);
  out.set_journal_used_bytes(info.journal_used_bytes);
  out.set_log_count(info.log_count);
  out.set_appended_batches(info.appended_batches);
  out.set_appended_records(info.appended_records);
  out.set_barriers(info.barriers);
  out.set_disk_full(info.disk_full);
  out.set_role(info.role);
  out.set_group(info.group);
  out.set_format_level(info.format_level);
  out.set_member(info.member);
  if (!info.refusal.ok()) ToProto(info.refusal, *out.mutable_refusal());
}

ServerInfo FromProto(const v1::GetInfoResponse& info) {
  return {.version = info.version(),
          .store_id = info.store_id(),
          .medium = info.medium(),
          .survives = info.survives(),
          .journal_bytes = info.journal_bytes(),
          .journal_used_bytes = info.journal_used_bytes(),
          .log_count = info.log_count(),
          .appended_batches = info.appended_batches(),
          .appended_records = info.appended_records(),
          .barriers = info.barriers(),
          .disk_full = info.disk_full(),
          .role = info.role(),
          .group = info.group(),
          .format_level = info.format_level(),
          .member = info.member(),
          .refusal = info.has_refusal() ? FromProto(info.refusal())
                                        : absl::OkStatus()};
}

void ToProto(const GroupInfo& group, v1::GetGroupResponse& out) {
  out.set_group(group.group);
  out.set_member(group.member);
  out.set_role(group.role);
  out.set_serving(group.serving);
  out.set_suspect(group.suspect);
  out.set_etcd_reachable(group.etcd_reachable);
  out.set_epoch(group.epoch);
  out.set_leader(group.leader);
  out.set_min_in_sync(group.min_in_sync);
  out.set_problem(AsciiMessage(group.problem));
  for (const GroupMember& member : group.members) {
    v1::GroupMember& added = *out.add_members();
    added.set_name(member.name);
    added.set_client_address(member.client_address);
    added.set_peer_address(member.peer_address);
    added.set_in_sync(member.in_sync);
    added.set_lag_entries(member.lag_entries);
    added.set_lag_nanos(member.lag_nanos);
    added.set_format_level(member.format_level);
  }
}

GroupInfo FromProto(const v1::GetGroupResponse& group) {
  GroupInfo out{.group = group.group(),
                .member = group.member(),
                .role = group.role(),
                .serving = group.serving(),
                .suspect = group.suspect(),
                .etcd_reachable = group.etcd_reachable(),
                .epoch = group.epoch(),
                .leader = group.leader(),
                .min_in_sync = group.min_in_sync(),
                .problem = group.problem()};
  for (const v1::GroupMember& member : group.members()) {
    out.members.push_back({.name = member.name(),
                           .client_address = member.client_address(),
                           .peer_address = member.peer_address(),
                           .in_sync = member.in_sync(),
                           .lag_entries = member.lag_entries(),
                           .lag_nanos = member.lag_nanos(),
                           .format_level = member.format_level()});
  }
  return out;
}

void ToProto(const FenceResult& result, v1::FenceResponse& out) {
  out.set_fence_token(result.fence_token);
  out.set_next_lsn(result.next_lsn);
}

FenceResult FromProto(const v1::FenceResponse& result) {
  return {.fence_token = result.fence_token(), .next_lsn = result.next_lsn()};
}

void ToProto(const TrimResult& result, v1::TrimResponse& out) {
  out.set_first_lsn(result.first_lsn);
  out.set_held_by(result.held_by);
}

TrimResult FromProto(const v1::TrimResponse& result) {
  return {.first_lsn = result.first_lsn(), .held_by = result.held_by()};
}

void ToProto(const ProducerInfo& producer, v1::GetProducerResponse& out) {
  out.set_next_sequence(producer.next_sequence);
  out.set_last_lsn(producer.last_lsn);
  out.set_checksum(producer.checksum);
}

ProducerInfo FromProto(const v1::GetProducerResponse& producer) {
  return {.next_sequence = producer.next_sequence(),
          .last_lsn = producer.last_lsn(),
          .checksum = producer.checksum()};
}

void ToProto(const CursorInfo& cursor, v1::Cursor& out) {
  out.set_name(cursor.name);
  out.set_next_lsn(cursor.next_lsn);
  out.set_holds(cursor.holds);
  out.set_lag(cursor.lag);
}

CursorInfo FromProto(const v1::Cursor& cursor) {
  return {.name = cursor.name(),
          .next_lsn = cursor.next_lsn(),
          .holds = cursor.holds(),
          .lag = cursor.lag()};
}

void ToProto(const SettingsUpdate& update, v1::UpdateLogRequest& out) {
  if (update.max_age_seconds) out.set_max_age_seconds(*update.max_age_seconds);
  if (update.max_bytes) out.set_max_bytes(*update.max_bytes);
  if (update.when_full) {
    out.set_when_full(static_cast<v1::WhenFull>(*update.when_full));
  }
  if (update.trim_consumed) out.set_trim_consumed(*update.trim_consumed);
  if (update.is_protected) out.set_is_protected(*update.is_protected);
  out.set_fence_token(update.fence_token);
  if (update.forget_keys) out.set_forget_keys(*update.forget_keys);
}

SettingsUpdate FromProto(const v1::UpdateLogRequest& request) {
  return {.max_age_seconds = OptionalIf(request.has_max_age_seconds(),
                                        request.max_age_seconds()),
          .max_bytes = OptionalIf(request.has_max_bytes(), request.max_bytes()),
          .when_full = GivenWhenFull(request.when_full()),
          .trim_consumed =
              OptionalIf(request.has_trim_consumed(), request.trim_consumed()),
          .is_protected =
              OptionalIf(request.has_is_protected(), request.is_protected()),
          .fence_token = request.fence_token(),
          .forget_keys =
              OptionalIf(request.has_forget_keys(), request.forget_keys())};
}

void ToProto(const CursorUpdate& update, v1::SetCursorRequest& out) {
  out.set_next_lsn(update.next_lsn);
  if (update.expected_next_lsn) {
    out.set_expected_next_lsn(*update.expected_next_lsn);
  }
  if (update.holds) out.set_holds(*update.holds);
  out.set_fence_token(update.fence_token);
}

CursorUpdate FromProto(const v1::SetCursorRequest& request) {
  return {.next_lsn = request.next_lsn(),
          .expected_next_lsn = OptionalIf(request.has_expected_next_lsn(),
                                          request.expected_next_lsn()),
          .holds = OptionalIf(request.has_holds(), request.holds()),
          .fence_token = request.fence_token()};
}

void ToProto(const Filter& filter, v1::Filter& out) {
  switch (filter.test) {
    case Filter::Test::kRegex:
      out.set_regex(filter.value);
      break;
    case Filter::Test::kHeader:
      out.mutable_header()->set_name(filter.name);
      out.mutable_header()->set_value(filter.value);
      break;
    case Filter::Test::kHeaderName:
      out.set_header_name(filter.name);
      break;
    case Filter::Test::kKey:
      out.set_key(filter.value);
      break;
  }
  out.set_negate(filter.negate);
  out.set_ignore_case(filter.ignore_case);
}

Filter FromProto(const v1::Filter& in) {
  Filter filter{.value = in.regex(),
                .negate = in.negate(),
                .ignore_case = in.ignore_case()};
  if (in.has_header()) {
    filter.test = Filter::Test::kHeader;
    filter.name = in.header().name();
    filter.value = in.header().value();
  } else if (in.has_header_name()) {
    filter.test = Filter::Test::kHeaderName;
    filter.name = in.header_name();
  } else if (in.has_key()) {
    filter.test = Filter::Test::kKey;
    filter.value = in.key();
  }
  return filter;
}

void ToProto(const ReadOptions& options, v1::ReadRequest& out) {
  if (options.from_lsn != 0) {
    out.set_from_lsn(options.from_lsn);
  } else if (options.since_unix_nanos) {
    out.set_since_unix_nanos(*options.since_unix_nanos);
  } else if (options.last) {
    out.set_last(*options.last);
  } else if (!options.cursor.empty()) {
    out.set_cursor(options.cursor);
  }
  if (options.until_unix_nanos) {
    out.set_until_unix_nanos(*options.until_unix_nanos);
  }
  out.set_limit(options.limit);
  out.set_key(options.key);
  out.set_follow(options.follow);
  out.set_allow_stale(options.allow_stale);
  out.set_end_lsn(options.end_lsn);
  if (options.min_time_unix_nanos) {
    out.set_min_time_unix_nanos(*options.min_time_unix_nanos);
  }
  for (const Filter& filter : options.filters) {
    ToProto(filter, *out.add_filters());
  }
  out.set_reverse(options.reverse);
}

ReadOptions FromProto(const v1::ReadRequest& request) {
  std::vector<Filter> filters;
  for (const v1::Filter& filter : request.filters()) {
    filters.push_back(FromProto(filter));
  }
  return {.from_lsn = request.from_lsn(),
          .since_unix_nanos = OptionalIf(request.has_since_unix_nanos(),
                                         request.since_unix_nanos()),
          .last = OptionalIf(request.has_last(), request.last()),
          .cursor = request.cursor(),
          .until_unix_nanos = OptionalIf(request.has_until_unix_nanos(),
                                         request.until_unix_nanos()),
          .limit = request.limit(),
          .key = request.key(),
          .follow = request.follow(),
          .allow_stale = request.allow_stale(),
          .end_lsn = request.end_lsn(),
          .min_time_unix_nanos = OptionalIf(request.has_min_time_unix_nanos(),
                                            request.min_time_unix_nanos()),
          .filters = std::move(filters),
          .reverse = request.reverse()};
}

void ToProto(const RecordView& record, v1::Record& out) {
  // assign() keeps the buffer of a message that is being used again.
  out.mutable_body()->assign(record.body);
  if (!record.key.empty()) out.mutable_key()->assign(record.key);
  for (std::string_view rest = record.headers; !rest.empty();) {
    const HeaderView header = NextHeader(rest);
    v1::Header& added = *out.add_headers();
    added.mutable_name()->assign(header.name);
    added.mutable_value()->assign(header.value);
  }
  if (const auto time = record.writer_time()) {
    out.set_writer_time_unix_nanos(*time);
  }
  out.set_has_nulls(HasNulls(record));
}

void ToProto(const absl::Status& status, v1::Error& out) {
  const ErrorDetail detail = DetailOf(status);
  out.set_reason(static_cast<v1::Reason>(detail.reason));
  out.set_outcome(static_cast<v1::Outcome>(detail.outcome));
  out.set_message(AsciiMessage(status.message()));
  out.set_actual(detail.actual);
  out.set_actual_end(detail.actual_end);
  out.set_leader(AsciiMessage(LeaderOf(status)));
}

absl::Status FromProto(const v1::Error& error) {
  const bool not_written = error.outcome() == v1::OUTCOME_NOT_WRITTEN;
  absl::Status status = MakeError(
      {.reason = static_cast<Reason>(error.reason()),
       .outcome = not_written ? Outcome::kNotWritten : Outcome::kUnknown,
       .actual = error.actual(),
       .actual_end = error.actual_end()},
      error.message());
  return WithLeader(std::move(status), error.leader());
}

grpc::Status ToGrpcStatus(const absl::Status& status) {
  if (status.ok()) return grpc::Status::OK;
  v1::Error error;
  ToProto(status, error);
  v1::StatusDetails details;
  details.set_code(static_cast<int>(status.code()));
  details.set_message(error.message());
  v1::StatusDetails::Detail& detail = *details.add_details();
  detail.set_type_url(kErrorTypeUrl);
  detail.set_value(error.SerializeAsString());
  return {static_cast<grpc::StatusCode>(status.code()), error.message(),
          details.SerializeAsString()};
}

absl::Status FromGrpcStatus(const grpc::Status& status) {
  if (status.ok()) return absl::OkStatus();
  v1::StatusDetails details;
  if (details.ParseFromString(status.error_details())) {
    for (const v1::StatusDetails::Detail& detail : details.details()) {
      v1::Error error;
      if (detail.type_url() == kErrorTypeUrl &&
          error.ParseFromString(detail.value())) {
        return FromProto(error);
      }
    }
  }
  return {static_cast<absl::StatusCode>(status.error_code()),
          status.error_message()};
}

}  // namespace firmlog
