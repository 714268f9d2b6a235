#include "server/wire/work_decoder.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "firmlog/names.h"
#include "firmlog/v1/firmlog.pb.h"
#include "pmem/check.h"
#include "proto/wire_fields.h"
#include "server/wire/append_rights.h"
#include "server/wire/known_fields.h"

namespace firmlog::server {
namespace {

using wire::BytesTag;
using wire::FieldReader;
using wire::Fixed64Tag;
using wire::VarintTag;

// It only carries a commit from the decoder to its settlement.
struct Carrier final : engine::AppendRequest {
  void Done() override {}
};

absl::Status TooMany(const char* what, size_t limit) {
  return Refusal(
      Reason::kTooLarge,
      absl::StrFormat("a worker's message has more than the limit of %d %s",
                      limit, what));
}

absl::Status DecodeWorker(std::string_view message,
                          engine::WorkerIdentity& out) {
  v1::Worker worker;
  if (!worker.ParseFromArray(message.data(),
                             static_cast<int>(message.size()))) {
    return Refusal(Reason::kInvalidArgument,
                   "the worker is not well-formed protobuf, or has a name that "
                   "is not UTF-8");
  }
  FIRMLOG_RETURN_IF_ERROR(CheckFieldsAreKnown(worker));
  FIRMLOG_RETURN_IF_ERROR(CheckLogName(worker.log()));
  FIRMLOG_RETURN_IF_ERROR(CheckQueueName(worker.queue()));
  if (worker.id().size() != sizeof(out.id)) {
    return Refusal(Reason::kInvalidArgument,
                   absl::StrFormat("the worker's id has %d bytes, and not %d",
                                   worker.id().size(), sizeof(out.id)));
  }
  out = {worker.log(),
         worker.log_id(),
         worker.queue(),
         worker.queue_id(),
         pmem::Load<engine::ClientId>(worker.id().data()),
         worker.name().substr(0, kMaxNameBytes),
         worker.until_empty()};
  std::ranges::replace_if(out.name, std::not_fn(absl::ascii_isprint), '?');
  return absl::OkStatus();
}

absl::Status DecodeLease(std::string_view message, engine::Lease& lease) {
  FieldReader field(message);
  while (field.Next()) {
    if (field.tag() == VarintTag(v1::Lease::kLsnFieldNumber)) {
      lease.lsn = field.number();
    } else if (field.tag() == Fixed64Tag(v1::Lease::kTokenFieldNumber)) {
      lease.token = field.number();
    } else {
      return UnknownField("a lease", field.field_number());
    }
  }
  return field.status();
}

}  // namespace

absl::Status WorkRequest::Decode(std::string_view message,
                                 security::Caller& caller) {
  using Message = v1::WorkRequest;
  // The generated parser can be made to take many times a message's size.
  constexpr size_t kMaxWorkerBytes = size_t{16} << 10;
  message_bytes_ = message.size();
  FieldReader field(message);
  while (field.Next()) {
    switch (field.tag()) {
      case BytesTag(Message::kSettlementsFieldNumber):
        if (settlements.size() == kMaxWorkMessageLeases)
          return TooMany("settlements", kMaxWorkMessageLeases);
        FIRMLOG_RETURN_IF_ERROR(DecodeSettlement(field.bytes(), caller));
        break;
      case BytesTag(Message::kHeldFieldNumber):
        if (held.size() == kMaxWorkMessageLeases)
          return TooMany("held leases", kMaxWorkMessageLeases);
        FIRMLOG_RETURN_IF_ERROR(
            DecodeLease(field.bytes(), held.emplace_back()));
        break;
      case VarintTag(Message::kCapacityFieldNumber):
        if (field.number() > kMaxWorkerCapacity)
          return TooMany("records at once", kMaxWorkerCapacity);
        capacity = field.number();
        break;
      case BytesTag(Message::kWorkerFieldNumber):
        if (field.bytes().size() > kMaxWorkerBytes)
          return TooMany("bytes in its names", kMaxWorkerBytes);
        FIRMLOG_RETURN_IF_ERROR(DecodeWorker(field.bytes(), worker_.emplace()));
        break;
      default:
        return UnknownField("a worker's message", field.field_number());
    }
  }
  return field.status();
}

absl::Status WorkRequest::DecodeSettlement(std::string_view message,
                                           security::Caller& caller) {
  using Message = v1::Settlement;
  engine::Settlement& settlement = settlements.emplace_back();
  std::optional<Carrier> carrier;
  uint64_t verdict = 0;
  FieldReader field(message);
  while (field.Next()) {
    switch (field.tag()) {
      case VarintTag(Message::kLsnFieldNumber):
        settlement.lease.lsn = field.number();
        break;
      case Fixed64Tag(Message::kTokenFieldNumber):
        settlement.lease.token = field.number();
        break;
      case VarintTag(Message::kVerdictFieldNumber):
        verdict = field.number();
        break;
      case BytesTag(Message::kErrorFieldNumber):
        settlement.error = field.bytes().substr(0, kMaxQueueErrorBytes);
        break;
      case VarintTag(Message::kDelayMillisFieldNumber):
        settlement.delay_millis = field.number();
        break;
      case BytesTag(Message::kCommitFieldNumber):
        if (!std::exchange(has_commits_, true)) commits_.Reset(message_bytes_);
        if (!carrier) carrier.emplace();
        if (carrier->status.ok())
          commits_.DecodeCommit(field.bytes(), *carrier);
        break;
      default:
        settlement.status.Update(
            UnknownField("the settlement", field.field_number()));
    }
  }
  if (verdict > v1::Verdict_MAX) {
    settlement.status.Update(Refusal(
        Reason::kInvalidArgument,
        absl::StrFormat("this daemon does not know the verdict %d", verdict)));
  } else if (verdict != v1::VERDICT_UNSPECIFIED) {
    settlement.verdict = static_cast<Verdict>(verdict);
  }
  if (settlement.delay_millis &&
      (settlement.verdict != Verdict::kRetry ||
       *settlement.delay_millis >
           engine::StoredQueueSettings::kMaxDelayMillis)) {
    settlement.status.Update(
        Refusal(Reason::kInvalidArgument,
                "only a retry has a delay, of at most a day"));
  }
  if (carrier) {
    Authorize(caller, *carrier);
    settlement.commit = carrier->commit;
    settlement.status.Update(carrier->status);
  }
  return field.status();
}

size_t WorkRequest::held_bytes() const {
  return sizeof(*this) + message_bytes_ + commits_.held_bytes() +
         held.capacity() * sizeof(engine::Lease) +
         settlements.capacity() * sizeof(engine::Settlement);
}

}  // namespace firmlog::server
