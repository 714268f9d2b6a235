#include "server/grpc/append_gate.h"

#include <algorithm>
#include <utility>

#include "server/grpc/bounds.h"
#include "server/wire/append_decoder.h"
#include "server/wire/append_rights.h"

namespace firmlog::server {
namespace {

// How much memory is kept for later messages.
constexpr size_t kSpareParcelBytes = size_t{2} << 20;

}  // namespace

// The batches of one message, and their bytes. The engine answers in order, so
// only the last batch has to tell the loop.
class AppendGate::Parcel {
 public:
  explicit Parcel(AppendGate& gate) : gate_(gate) {}

  void Fill(std::span<const std::string_view> messages,
            engine::Session* session, security::Caller& caller,
            Appender& appender) {
    size_t message_bytes = 0;
    for (const std::string_view message : messages)
      message_bytes += message.size();
    decoder_.Reset(message_bytes);
    batches_.assign(messages.size(), Batch());
    requests_.clear();
    for (size_t i = 0; i < messages.size(); ++i) {
      decoder_.DecodeAppend(messages[i], batches_[i]);
      Authorize(caller, batches_[i]);
      batches_[i].session = session;
      requests_.push_back(&batches_[i]);
    }
    batches_.back().last_of = this;
    batches_.back().waker = &gate_;
    appender_ = &appender;
  }

  std::span<engine::AppendRequest* const> requests() const { return requests_; }
  Appender& appender() { return *appender_; }

  size_t used_bytes() const {
    return decoder_.used_bytes() + batches_.size() * sizeof(Batch);
  }
  size_t held_bytes() const {
    return sizeof(*this) + decoder_.held_bytes() +
           batches_.capacity() * sizeof(Batch);
  }

 private:
  struct Batch final : engine::AppendRequest {
    void Done() override {
      if (last_of == nullptr) return;
      last_of->gate_.loop_.PostQuietly(last_of->answered_);
    }

    Parcel* last_of = nullptr;
  };

  void OnAnswered() { gate_.Deliver(*this); }

  AppendGate& gate_;
  Appender* appender_ = nullptr;
  AppendDecoder decoder_;
  std::vector<Batch> batches_;
  std::vector<engine::AppendRequest*> requests_;
  net::Event answered_ = net::Event::To<&Parcel::OnAnswered>(this);
};

AppendGate::AppendGate(engine::Engine& engine, net::Loop& loop,
                       std::chrono::nanoseconds spin)
    : engine_(engine), loop_(loop), spin_(loop, spin) {}

AppendGate::~AppendGate() = default;

bool AppendGate::Admits(Appender& appender) {
  if (has_turn_ == &appender) {
    has_turn_ = nullptr;
    return true;
  }
  if (waiting_.empty() && charged_bytes_ < kLaneAppendBytes) return true;
  if (!std::exchange(appender.queued_, true)) waiting_.push_back(&appender);
  return false;
}

size_t AppendGate::Submit(std::span<const std::string_view> batches,
                          engine::Session* session, security::Caller& caller,
                          Appender& appender) {
  if (spare_.empty()) {
    submitted_.push_back(std::make_unique<Parcel>(*this));
  } else {
    spare_bytes_ -= spare_.back()->held_bytes();
    submitted_.push_back(std::move(spare_.back()));
    spare_.pop_back();
  }
  Parcel& parcel = *submitted_.back();
  parcel.Fill(batches, session, caller, appender);
  const size_t charge = parcel.used_bytes();
  charged_bytes_ += charge;
  round_.insert(round_.end(), parcel.requests().begin(),
                parcel.requests().end());
  loop_.Defer(submit_round_);
  spin_.Expect();
  return charge;
}

void AppendGate::SubmitRound() {
  engine_.Submit(round_);
  round_.clear();
}

void AppendGate::Deliver(Parcel& parcel) {
  spin_.Came();
  // A closed engine answers at once, which may be out of turn.
  const auto place =
      std::ranges::find(submitted_, &parcel, &std::unique_ptr<Parcel>::get);
  std::unique_ptr<Parcel> owned = std::move(*place);
  submitted_.erase(place);

  charged_bytes_ -= parcel.used_bytes();
  parcel.appender().TakeAnswers(parcel.requests(), parcel.used_bytes());
  parcel.appender().call_.Wake();
  if (spare_bytes_ + parcel.held_bytes() <= kSpareParcelBytes) {
    spare_bytes_ += parcel.held_bytes();
    spare_.push_back(std::move(owned));
  }
  while (!waiting_.empty() && charged_bytes_ < kLaneAppendBytes) {
    Appender& next = *waiting_.front();
    waiting_.pop_front();
    next.queued_ = false;
    has_turn_ = &next;
    next.call_.WakeNow();
    has_turn_ = nullptr;
  }
}

}  // namespace firmlog::server
