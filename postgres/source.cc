#include "postgres/source.h"

#include <endian.h>
#include <openssl/ssl.h>
#include <poll.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "command/output.h"
#include "command/values.h"
#include "firmlog/units.h"
#include "pmem/check.h"

namespace firmlog::postgres {
namespace {

// The first with READ_REPLICATION_SLOT.
constexpr int kOldestServer = 150000;
constexpr size_t kMaxSlotNameBytes = 63;
constexpr size_t kEnoughWalBytes = size_t{1} << 20;
constexpr std::string_view kUndefinedFile = "58P01";
constexpr absl::Time kPostgresEpoch = absl::FromUnixSeconds(946684800);

// XLogData: 'w', the start, the server's end and its time, and then WAL.
constexpr size_t kDataHeadBytes = 25;
// A keepalive: 'k', the server's end and its time, and whether to reply.
constexpr size_t kKeepaliveBytes = 18;

absl::Status SourceFailure(absl::string_view message) {
  return absl::UnavailableError(
      absl::StrCat("PostgreSQL: ", absl::StripAsciiWhitespace(message)));
}

absl::Status FailureOf(const PGresult* result) {
  const char* const text = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
  if (text == nullptr) return SourceFailure(PQresultErrorMessage(result));
  const char* const state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
  return state != nullptr && state == kUndefinedFile ? absl::NotFoundError(text)
                                                     : SourceFailure(text);
}

uint64_t NumberAt(std::string_view message, size_t offset) {
  uint64_t number = 0;
  std::memcpy(&number, &message[offset], sizeof(number));
  return be64toh(number);
}

absl::Status TakeMessage(std::string_view message, Stream& stream) {
  if (message[0] == 'k' && message.size() >= kKeepaliveBytes) {
    stream.source_end = std::max(stream.source_end, NumberAt(message, 1));
    stream.wants_reply |= message[kKeepaliveBytes - 1] != 0;
    return absl::OkStatus();
  }
  if (message[0] != 'w' || message.size() < kDataHeadBytes) {
    return SourceFailure("it sent a message that is not in the protocol");
  }
  const Position due = stream.start + stream.wal.size();
  if (const Position start = NumberAt(message, 1); start != due) {
    return SourceFailure(absl::StrFormat("it sent WAL from %s, and %s was due",
                                         FormatPosition(start),
                                         FormatPosition(due)));
  }
  stream.source_end = std::max(stream.source_end, NumberAt(message, 9));
  stream.wal.append(message.substr(kDataHeadBytes));
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckConninfo(std::string_view text) {
  FIRMLOG_RETURN_IF_ERROR(cli::CheckNotEmpty(text));
  char* error = nullptr;
  PQconninfoFree(PQconninfoParse(std::string(text).c_str(), &error));
  const std::unique_ptr<char, decltype(&PQfreemem)> owner(error, PQfreemem);
  if (error == nullptr) return absl::OkStatus();
  std::string cause;
  for (std::string_view rest = error; !rest.empty();) {
    // "=" and the like are libpq's own. Anything longer may be the user's.
    const size_t quote = std::min(rest.find_first_of("\"\n"), rest.size());
    const bool is_sign = quote + 2 < rest.size() && rest[quote + 2] == '"';
    cause += rest.substr(0, quote + (is_sign ? 3 : 0));
    rest = is_sign ? rest.substr(quote + 3) : "";
  }
  return cli::BadUsage(cause + "...; give 'host=HOST user=USER', or a URI");
}

absl::Status CheckSlotName(std::string_view name) {
  if (!name.empty() && name.size() <= kMaxSlotNameBytes &&
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") ==
          std::string_view::npos) {
    return absl::OkStatus();
  }
  return cli::BadUsage(
      "a slot's name is 1 to 63 lower-case letters, digits and underscores");
}

absl::StatusOr<Source> Source::Connect(const std::string& conninfo,
                                       const std::string& application_name) {
  // The first dbname is expanded, and the later of two values counts. A
  // password file knows physical replication as a database of that name.
  const auto keys =
      std::to_array<const char*>({"connect_timeout", "dbname", "dbname",
                                  "replication", "application_name", nullptr});
  const auto values =
      std::to_array<const char*>({"10", conninfo.c_str(), "replication", "true",
                                  application_name.c_str(), nullptr});
  Source source(PQconnectdbParams(keys.data(), values.data(), 1));
  PGconn* const connection = source.connection_.get();
  if (PQstatus(connection) != CONNECTION_OK) return source.Lost();
  if (PQserverVersion(connection) < kOldestServer) {
    return cli::BadUsage("the source must be PostgreSQL 15 or later");
  }
  PQsetNoticeProcessor(
      connection,
      [](void*, const char* text) {
        cli::Say(std::string(SourceFailure(text).message()));
      },
      nullptr);
  return source;
}

absl::Status Source::Silence() {
  return SourceFailure("no answer in " + FormatDuration(kPatience));
}

absl::Status Source::Lost() const {
  return SourceFailure(PQerrorMessage(connection_.get()));
}

absl::StatusOr<bool> Source::Await(std::chrono::milliseconds wait) {
  // poll() cannot see what TLS has decrypted and libpq had no room for.
  const auto* const tls =
      static_cast<const SSL*>(PQsslStruct(connection_.get(), "OpenSSL"));
  if (tls == nullptr || SSL_pending(tls) == 0) {
    pollfd socket = {PQsocket(connection_.get()), POLLIN};
    if (socket.fd < 0) return Lost();
    if (poll(&socket, 1, static_cast<int>(wait.count())) == 0) return false;
  }
  if (PQconsumeInput(connection_.get()) == 0) return Lost();
  return true;
}

absl::StatusOr<Source::Row> Source::Collect() {
  absl::StatusOr<Row> row = Row();
  while (true) {
    while (PQisBusy(connection_.get()) != 0) {
      const absl::StatusOr<bool> came = Await(kPatience);
      // The server's last words say more than its leaving does.
      if (came.value_or(false)) continue;
      return !row.ok() ? row.status() : came.ok() ? Silence() : came.status();
    }
    const Result result(PQgetResult(connection_.get()), PQclear);
    if (result == nullptr) return row;
    switch (PQresultStatus(result.get())) {
      case PGRES_COPY_BOTH:
      case PGRES_COPY_IN:
      case PGRES_COPY_OUT:
        return row;
      case PGRES_COMMAND_OK:
        break;
      case PGRES_TUPLES_OK:
        if (!row.ok() || PQntuples(result.get()) == 0) break;
        for (int i = 0; i < PQnfields(result.get()); ++i) {
          row->emplace_back(PQgetvalue(result.get(), 0, i),
                            PQgetlength(result.get(), 0, i));
        }
        break;
      default:
        if (row.ok()) row = FailureOf(result.get());
    }
  }
}

absl::StatusOr<Source::Row> Source::Run(const std::string& command,
                                        size_t columns) {
  if (PQsendQuery(connection_.get(), command.c_str()) == 0) return Lost();
  FIRMLOG_ASSIGN_OR_RETURN(Row row, Collect());
  if (row.size() >= columns) return row;
  return SourceFailure("its answer is too short for " + command);
}

absl::StatusOr<Identity> Source::Identify() {
  FIRMLOG_ASSIGN_OR_RETURN(const Row system, Run("IDENTIFY_SYSTEM", 3));
  FIRMLOG_ASSIGN_OR_RETURN(const Row size, Run("SHOW wal_segment_size", 1));
  const char* const standby =
      PQparameterStatus(connection_.get(), "in_hot_standby");
  // Its "16MB" is 16 MiB.
  const std::string binary_size = size[0].substr(0, size[0].find('B')) + "iB";
  Identity identity{
      .cluster = {.segment_bytes = ParseSize(binary_size).value_or(0)},
      .flushed = ParsePosition(system[2]).value_or(0),
      .is_standby = standby != nullptr && std::string_view(standby) == "on"};
  if (absl::SimpleAtoi(system[0], &identity.cluster.id) &&
      absl::SimpleAtoi(system[1], &identity.timeline) &&
      identity.cluster.IsValid() && identity.flushed != 0) {
    return identity;
  }
  return SourceFailure("its account of itself makes no sense");
}

absl::StatusOr<std::string> Source::History(Timeline timeline) {
  FIRMLOG_ASSIGN_OR_RETURN(const Row row,
                           Run(absl::StrCat("TIMELINE_HISTORY ", timeline), 2));
  return row[1];
}

absl::StatusOr<bool> Source::EnsureSlot(const std::string& slot) {
  FIRMLOG_ASSIGN_OR_RETURN(const Row row,
                           Run("READ_REPLICATION_SLOT \"" + slot + "\"", 1));
  if (!row[0].empty()) return false;
  FIRMLOG_RETURN_IF_ERROR(
      Run("CREATE_REPLICATION_SLOT \"" + slot + "\" PHYSICAL (RESERVE_WAL)", 0)
          .status());
  return true;
}

absl::StatusOr<std::optional<Position>> Source::SlotStart(
    const std::string& slot) {
  FIRMLOG_ASSIGN_OR_RETURN(const Row row,
                           Run("READ_REPLICATION_SLOT \"" + slot + "\"", 2));
  return ParsePosition(row[1]);
}

absl::StatusOr<std::string> Source::Fetch(Timeline timeline, Position start,
                                          size_t size) {
  FIRMLOG_ASSIGN_OR_RETURN(Stream stream, Start("", timeline, start));
  std::string wal;
  bool stopping = false;
  while (!stream.ended) {
    FIRMLOG_ASSIGN_OR_RETURN(const bool heard, Receive(stream, kPatience));
    if (!heard) return Silence();
    wal.append(stream.wal, 0, size - wal.size());
    stream.start += stream.wal.size();
    stream.wal.clear();
    if (stopping || (wal.size() < size && !stream.ended)) continue;
    if (PQputCopyEnd(connection_.get(), nullptr) != 1) return Lost();
    stopping = true;
  }
  FIRMLOG_RETURN_IF_ERROR(Collect().status());
  if (wal.size() == size) return wal;
  return SourceFailure("it ended a stream early");
}

absl::StatusOr<Stream> Source::Start(const std::string& slot, Timeline timeline,
                                     Position start) {
  const std::string command =
      absl::StrFormat("START_REPLICATION %sPHYSICAL %s TIMELINE %d",
                      slot.empty() ? "" : "SLOT \"" + slot + "\" ",
                      FormatPosition(start), timeline);
  FIRMLOG_RETURN_IF_ERROR(Run(command, 0).status());
  return Stream{.start = start};
}

absl::StatusOr<bool> Source::Receive(Stream& stream,
                                     std::chrono::milliseconds wait) {
  bool heard = !stream.wal.empty();
  while (stream.wal.size() < kEnoughWalBytes) {
    char* data = nullptr;
    const int size = PQgetCopyData(connection_.get(), &data, /*async=*/1);
    const std::unique_ptr<char, decltype(&PQfreemem)> owner(data, PQfreemem);
    if (size > 0) {
      FIRMLOG_RETURN_IF_ERROR(TakeMessage({data, data + size}, stream));
      heard = true;
    } else if (size == 0) {
      FIRMLOG_ASSIGN_OR_RETURN(const bool came,
                               Await(heard ? std::chrono::seconds(0) : wait));
      if (!came) break;
    } else {
      if (size != -1) return Lost();
      FIRMLOG_RETURN_IF_ERROR(Collect().status());
      stream.ended = true;
      return true;
    }
  }
  return heard;
}

absl::Status Source::Report(Position flushed, bool wants_reply) {
  // Written, flushed, applied (nothing ever is) and the time.
  const std::array<uint64_t, 4> numbers = {
      htobe64(flushed), htobe64(flushed), 0,
      htobe64(absl::ToInt64Microseconds(absl::Now() - kPostgresEpoch))};
  std::array<char, sizeof(numbers) + 2> message = {'r'};
  std::memcpy(&message[1], numbers.data(), sizeof(numbers));
  message.back() = wants_reply ? 1 : 0;
  if (PQputCopyData(connection_.get(), message.data(), message.size()) != 1 ||
      PQflush(connection_.get()) != 0) {
    return Lost();
  }
  return absl::OkStatus();
}

}  // namespace firmlog::postgres
