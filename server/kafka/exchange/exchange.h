// One request, from its arrival to its response.

#ifndef FIRMLOG_SERVER_KAFKA_EXCHANGE_EXCHANGE_H_
#define FIRMLOG_SERVER_KAFKA_EXCHANGE_EXCHANGE_H_

#include <atomic>
#include <coroutine>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "net/io/loop.h"
#include "net/io/routine.h"
#include "server/kafka/exchange/commons.h"
#include "server/kafka/protocol/message.h"

namespace firmlog::kafka {

class Gate;

// Its routine starts on the loop, and may move to workers and back. Only what
// says so is for another thread than the routine's.
class Exchange {
 public:
  struct Service {
    Api api;
    // It fails only for a malformed request, which closes the connection.
    net::Routine (*serve)(Exchange&);
  };

  // Its connection. For the loop's thread.
  class Owner {
   public:
    // The next request may begin, if it is of the same kind.
    virtual void OnOrdered() = 0;
    // Only for a request that overlaps no other.
    virtual void SendEarly(std::string_view bytes) = 0;
    virtual void OnAnswered(Exchange& exchange, const absl::Status& status) = 0;
    // It may now be destroyed.
    virtual void OnEnded(Exchange& exchange) = 0;
    // `change` may wrap around.
    virtual void Charge(size_t change) = 0;

   protected:
    ~Owner() = default;
  };

  struct Setting {
    Commons& commons;
    net::Loop& loop;
    Gate& gate;
    Client& client;
    Owner& owner;
  };

  // Has the routine resumed by `start`, once it is suspended.
  struct Suspension : std::suspend_always {
    void await_suspend(std::coroutine_handle<> routine) const {
      exchange->routine_ = routine;
      (exchange->*start)();
    }

    Exchange* exchange;
    void (Exchange::*start)();
  };

  // `frame` is without its size, and has been charged to the owner.
  Exchange(const Setting& setting, const Service& service, std::string frame);

  // These three are for the owner.
  void Start();
  // Its client has gone, or the daemon is stopping: it should not wait.
  void Interrupt();
  // With its size. Empty if there is none.
  std::string TakeResponse() {
    return is_withheld_ ? "" : std::move(response_);
  }

  Commons& commons() const { return setting_.commons; }
  Gate& gate() const { return setting_.gate; }
  net::Loop& loop() const { return setting_.loop; }
  Client& client() const { return setting_.client; }
  security::Caller& caller() const { return setting_.client.caller; }
  const Api& api() const { return service_.api; }
  int version() const { return form_.version; }
  const std::string& client_id() const { return client_id_; }
  bool on_loop() const { return workers_ == nullptr; }
  bool interrupted() const { return interrupted_.load(); }

  // First of all. False if it is malformed. `request` may borrow from this.
  template <typename Request>
  bool Parse(Request& request) {
    Wire wire(body_, form_);
    wire(request);
    Hold(wire.elements_read() * kElementBytes);
    return body_.ok();
  }
  template <typename Response>
  void Respond(Response&& response) {
    BeginResponse();
    Wire(response_, form_)(response);
    StoreBig(static_cast<int32_t>(response_.size() - sizeof(int32_t)),
             response_.data());
  }
  // On the loop, in its place: sends it before the routine has ended, and
  // copies only what the socket does not take.
  template <typename Response>
  void RespondNow(Response& response) {
    BeginResponse();
    Wire::Gaps gaps;
    Wire wire(response_, form_);
    wire.LeaveGaps(&gaps);
    wire(response);
    SendWith(gaps);
  }
  void RespondInVersion0() { form_ = {}; }
  // Its client is dismissed in place of a response.
  void WithholdResponse() { is_withheld_ = client().is_dismissed = true; }

  // On the loop: counts more bytes against the bounds, until it is answered.
  void Hold(size_t bytes);
  // On the loop: it is done with the client's state, and has its place in
  // order.
  void LetNextBegin() { setting_.owner.OnOrdered(); }

  // Null is the loop. Awaiting it again lets others have a turn.
  Suspension MoveTo(net::WorkerPool* workers) {
    workers_ = workers;
    return {{}, this, &Exchange::Move};
  }
  // On the loop: until one of the next three, or for no reason.
  Suspension Wait() { return {{}, this, &Exchange::BeginWait}; }
  void WakeAfter(net::Millis delay);
  // Any thread, while the routine has not ended. With `workers`, it may go on
  // there.
  void Wake(net::WorkerPool* workers = nullptr);
  // On the loop.
  void WakeNow();

 private:
  static constexpr size_t kElementBytes = 192;

  net::Routine Run();
  void BeginResponse();
  void SendWith(const Wire::Gaps& gaps);
  void Move();
  void BeginWait() { is_waiting_.store(true); }
  void OnMoved() { routine_.resume(); }
  void OnWoken();

  const Setting setting_;
  const Service& service_;
  std::string frame_;
  ByteReader body_;
  Wire::Form form_;
  int32_t correlation_id_ = 0;
  std::string client_id_;
  std::string response_;
  size_t held_bytes_;

  net::Routine whole_;
  std::coroutine_handle<> routine_;     // The part of it that is suspended.
  net::WorkerPool* workers_ = nullptr;  // Where it is.
  std::atomic<bool> is_waiting_ = false;
  std::atomic<bool> interrupted_ = false;
  bool answered_ = false;
  bool is_withheld_ = false;
  net::Event moved_ = net::Event::To<&Exchange::OnMoved>(this);
  net::Event woken_ = net::Event::To<&Exchange::OnWoken>(this);
  net::Event rung_ = net::Event::To<&Exchange::WakeNow>(this);
  std::optional<net::Timer> timer_;
};

// For a request that cannot be understood.
absl::Status Malformed();

}  // namespace firmlog::kafka

#endif  // FIRMLOG_SERVER_KAFKA_EXCHANGE_EXCHANGE_H_
