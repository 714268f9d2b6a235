// One client's socket: its frames in, and its responses out, in order.

#ifndef FIRMLOG_SERVER_KAFKA_CONNECTION_H_
#define FIRMLOG_SERVER_KAFKA_CONNECTION_H_

#include <cstddef>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "net/io/socket.h"
#include "server/kafka/exchange/exchange.h"

namespace firmlog::kafka {

// It reads once and writes once in a round. For its loop's thread.
class Connection final : private Exchange::Owner {
 public:
  // The lane's part. What it borrows must outlive the connection.
  struct Host {
    Commons& commons;
    net::Loop& loop;
    Gate& gate;
    // Told why a connection was closed, where that may be a mistake of a
    // user's.
    std::function<void(std::string_view)> warn;
    std::function<void()> on_known;
    // Gives the connection that holds most.
    std::function<Connection&()> largest;
    // The last thing that happens, so it may destroy the connection.
    std::function<void()> on_ended;
  };

  // `tls` may be null. Unless `advertised` has a port, its host, if any, is
  // only what to say when the connection tells no better.
  Connection(Host host, pmem::UniqueFd fd, const net::TlsContext* tls,
             const Broker& advertised);
  ~Connection();

  // It takes no more requests, and closes once it has answered the others.
  void Stop();
  void Close();
  // What closing it would free.
  size_t held_bytes() const { return is_closed_ ? 0 : held_bytes_; }

 private:
  struct Turn {
    const Exchange* exchange = nullptr;  // Null once it has answered.
    int16_t key = 0;
    std::string response;
  };

  void OnOrdered() override;
  void SendEarly(std::string_view bytes) override;
  void OnAnswered(Exchange& exchange, const absl::Status& status) override;
  void OnEnded(Exchange& exchange) override;
  void Charge(size_t change) override;

  void OnReady();
  void OnTick();
  void Greet();
  void Frame(std::string_view bytes);
  bool IsKnown();
  bool AdmitsHead();
  bool MayBegin(const std::string& frame) const;
  void Begin(std::string frame);
  void TakeBareToken(std::string_view frame);
  void Queue(std::string response);
  bool Send();
  void Settle();
  void Refuse(std::string_view why);
  void InterruptAll();

  const Host host_;
  Client client_;
  security::Caller doorkeeper_;  // A copy of the client's, for the loop's use.
  net::Event ready_ = net::Event::To<&Connection::OnReady>(this);
  net::Event tick_ = net::Event::To<&Connection::OnTick>(this);
  net::Event settle_ = net::Event::To<&Connection::Settle>(this);
  std::optional<net::Socket> socket_;  // It goes soon after Close().
  net::Timer timer_{host_.loop, tick_};

  std::string
      head_;  // The next frame's size and key, as far as they have come.
  std::string partial_;
  size_t partial_bytes_ = 0;  // When it is whole; 0 between frames.
  std::deque<std::string> frames_;
  std::list<Exchange> exchanges_;
  std::deque<Turn> turns_;  // Of the responses that are yet to be queued.
  std::deque<std::string> output_;
  size_t sent_bytes_ = 0;  // Of the first of those.
  size_t held_bytes_ = 0;

  const net::Millis opened_at_;
  net::Millis active_at_;
  const bool keeps_advertised_host_;
  bool is_greeted_ = false;
  bool is_known_ = false;
  bool is_ordered_ = true;  // Whether the latest request lets another begin.
  bool is_stopping_ = false;
  bool is_closed_ = false;
};

}  // namespace firmlog::kafka

#endif  // FIRMLOG_SERVER_KAFKA_CONNECTION_H_
