#include "server/kafka/exchange/exchange.h"

#include <utility>

namespace firmlog::kafka {

absl::Status Malformed() {
  return absl::InvalidArgumentError("it is malformed");
}

Exchange::Exchange(const Setting& setting, const Service& service,
                   std::string frame)
    : setting_(setting),
      service_(service),
      frame_(std::move(frame)),
      body_(frame_),
      held_bytes_(frame_.size()),
      whole_(Run()) {
  Wire(body_, {})(/*key*/ int16_t{}, form_.version, correlation_id_,
                  client_id_);
  form_.is_flexible = form_.version >= api().first_flexible_version;
  Wire(body_, form_).TaggedFields();
}

void Exchange::Start() { whole_.handle().resume(); }

net::Routine Exchange::Run() {
  net::Routine served = service_.serve(*this);
  const absl::Status status = co_await served;
  if (workers_ != nullptr) co_await MoveTo(nullptr);
  timer_.reset();
  answered_ = true;
  setting_.owner.Charge(-held_bytes_);
  std::string().swap(frame_);
  setting_.owner.OnAnswered(*this, status);
  // Only that event ends it, since it may be queued.
  Wake();
  co_return absl::OkStatus();
}

void Exchange::Interrupt() {
  if (!interrupted_.exchange(true) && !answered_) Wake();
}

void Exchange::BeginResponse() {
  Wire wire(response_, form_);
  wire(/*size*/ int32_t{}, correlation_id_);
  // A client must be able to read this one before it knows any version.
  if (api().key != ApiVersions::kApi.key) wire.TaggedFields();
}

void Exchange::SendWith(const Wire::Gaps& gaps) {
  std::string rest = std::exchange(response_, {});
  size_t size = rest.size() - sizeof(int32_t);
  for (const auto& [place, bytes] : gaps) size += bytes.size();
  StoreBig(static_cast<int32_t>(size), rest.data());
  size_t sent = 0;
  for (const auto& [place, bytes] : gaps) {
    setting_.owner.SendEarly(std::string_view(rest).substr(sent, place - sent));
    setting_.owner.SendEarly(bytes);
    sent = place;
  }
  setting_.owner.SendEarly(std::string_view(rest).substr(sent));
}

void Exchange::Hold(size_t bytes) {
  held_bytes_ += bytes;
  setting_.owner.Charge(bytes);
}

void Exchange::Move() {
  workers_ == nullptr ? loop().Post(moved_) : workers_->Post(moved_);
}

void Exchange::WakeAfter(net::Millis delay) {
  if (!timer_) timer_.emplace(loop(), rung_);
  timer_->Start(delay);
}

void Exchange::Wake(net::WorkerPool* workers) {
  if (workers == nullptr || !is_waiting_.exchange(false))
    return loop().Post(woken_);
  workers_ = workers;
  Move();
}

void Exchange::WakeNow() {
  if (is_waiting_.exchange(false)) routine_.resume();
}

void Exchange::OnWoken() {
  answered_ ? setting_.owner.OnEnded(*this) : WakeNow();
}

}  // namespace firmlog::kafka
