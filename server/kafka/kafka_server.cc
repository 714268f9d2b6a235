#include "server/kafka/kafka_server.h"

#include <algorithm>
#include <future>
#include <list>
#include <optional>
#include <thread>
#include <utility>

#include "server/kafka/calls/calls.h"
#include "server/kafka/connection.h"
#include "server/kafka/exchange/bounds.h"
#include "server/kafka/exchange/gate.h"

namespace firmlog::kafka {
namespace {

constexpr net::Millis kWarningInterval{1000};

Roster SingleRoster() { return {.leader = kSingleBrokerId, .term = 0}; }

}  // namespace

// A loop's share of the connections. Only Do() and Ask() are for other threads.
class KafkaServer::Lane {
 public:
  Lane(KafkaServer& server, net::Loop& loop)
      : server_(server),
        loop_(loop),
        gate_(server.commons_.engine, loop, server.options_.spin) {}

  void Do(std::function<void()> task) { loop_.PostTask(std::move(task)); }
  bool Ask(const std::function<bool()>& question) {
    const auto answer = std::make_shared<std::promise<bool>>();
    std::future<bool> future = answer->get_future();
    Do([answer, &question] { answer->set_value(question()); });
    return future.get();
  }

  void Adopt(pmem::UniqueFd socket, const net::TlsContext* tls) {
    if (is_stopping_) return;
    if (strangers_.size() == kMaxStrangers) {
      strangers_.front().connection->Close();
      Settle(strangers_.begin());
    }
    const auto place = strangers_.emplace(strangers_.end());
    place->connection.emplace(
        Connection::Host{
            server_.commons_, loop_, gate_, std::bind_front(&Lane::Warn, this),
            [this, place] { Settle(place); },
            [this, place]() -> Connection& {
              return Largest(*place->connection);
            },
            [this, place] {
              (place->is_stranger ? strangers_ : others_).erase(place);
            }},
        std::move(socket), tls, server_.options_.advertised);
  }

  void ForEach(void (Connection::*action)()) {
    for (std::list<Entry>* const entries : {&strangers_, &others_}) {
      for (Entry& entry : *entries) (*entry.connection.*action)();
    }
  }

  // Returns whether it has no connection left.
  bool Stop(void (Connection::*action)()) {
    is_stopping_ = true;
    ForEach(action);
    return strangers_.empty() && others_.empty();
  }

 private:
  struct Entry {
    std::optional<Connection> connection;
    bool is_stranger = true;
  };

  void Settle(std::list<Entry>::iterator place) {
    if (std::exchange(place->is_stranger, false))
      others_.splice(others_.end(), strangers_, place);
  }

  Connection& Largest(Connection& at_least) {
    Connection* largest = &at_least;
    for (Entry& entry : others_) {
      if (entry.connection->held_bytes() > largest->held_bytes())
        largest = &*entry.connection;
    }
    return *largest;
  }

  void Warn(std::string_view message) {
    if (warned_at_ && loop_.now() - *warned_at_ < kWarningInterval) return;
    warned_at_ = loop_.now();
    server_.options_.warn(message);
  }

  KafkaServer& server_;
  net::Loop& loop_;
  Gate gate_;
  std::list<Entry> strangers_;  // Oldest first.
  std::list<Entry> others_;
  bool is_stopping_ = false;
  std::optional<net::Millis> warned_at_;
};

KafkaServer::KafkaServer(engine::Engine& engine, security::Security& security,
                         Counters& counters, std::span<net::Loop* const> loops,
                         Options options)
    : security_(security),
      options_(std::move(options)),
      commons_{engine, security.guard(), counters,
               options_.roster ? options_.roster : SingleRoster,
               options_.auto_partitions} {
  for (net::Loop* const loop : loops)
    lanes_.push_back(std::make_unique<Lane>(*this, *loop));
}

KafkaServer::~KafkaServer() {
  for (const auto& lane : lanes_) {
    while (!lane->Ask([&lane] { return lane->Stop(&Connection::Close); }))
      std::this_thread::sleep_for(net::Millis(1));
  }
}

void KafkaServer::Adopt(pmem::UniqueFd connection) {
  Lane& lane = *lanes_[adopted_++ % lanes_.size()];
  lane.Do(
      [&lane, socket = std::make_shared<pmem::UniqueFd>(std::move(connection)),
       tls = security_.tls()] { lane.Adopt(std::move(*socket), tls.get()); });
}

void KafkaServer::HangUp() {
  for (const auto& lane : lanes_)
    lane->Do([&lane] { lane->ForEach(&Connection::Close); });
}

bool KafkaServer::Drain(std::chrono::milliseconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  for (;;) {
    bool is_idle = true;
    for (const auto& lane : lanes_)
      is_idle &= lane->Ask([&lane] { return lane->Stop(&Connection::Stop); });
    if (is_idle || std::chrono::steady_clock::now() >= deadline) return is_idle;
    std::this_thread::sleep_for(net::Millis(1));
  }
}

void CollectKafka(const Counters& counters, server::Sheet& sheet) {
  const auto now = [](const auto& count) {
    return static_cast<double>(count.load());
  };
  sheet.Gauge("firmlog_kafka_connections", "Connections to the Kafka port.",
              now(counters.connections));
  server::Sheet::Family requests = sheet.Counter(
      "firmlog_kafka_requests_total", "Requests of Kafka's clients.");
  for (const Exchange::Service& service : Services())
    requests.Add(now(counters.requests[service.api.key]),
                 {{"api", service.api.name}});
  sheet.Counter("firmlog_kafka_malformed_requests_total",
                "Those that were malformed, unknown or too large, and closed "
                "their connection.",
                now(counters.malformed_requests));
  sheet.Gauge("firmlog_kafka_groups", "Consumer groups with members.",
              now(counters.groups.groups));
  sheet.Gauge("firmlog_kafka_members", "Their members.",
              now(counters.groups.members));
  sheet.Counter("firmlog_kafka_rebalances_total",
                "Generations that groups have begun.",
                now(counters.groups.rebalances));
}

}  // namespace firmlog::kafka
