// What a member is sent: a part with the group's record in etcd, then a packet.

#include <chrono>

#include "pmem/digest.h"
#include "server/cluster/encoding.h"
#include "server/replication/driver.h"
#include "tests/fuzz/sample_store.h"
#include "tests/fuzz/target.h"
#include "tests/replication/cut_off_environment.h"

namespace firmlog::fuzz {
namespace {

constexpr uint64_t kOwnId = 1;  // From the tuning's seed.
constexpr uint64_t kBoot = 7;

std::string PeerSeed(const std::string& leader,
                     std::vector<decltype(replication::Message::body)> bodies) {
  std::string input;
  AddPart(cluster::FormatRecord(
              {.store_id = TheSample().id,
               .epoch = 2,
               .leader = leader,
               .members = {{"a", "a:1", "a:2"}, {"b", "b:1", "b:2"}},
               .in_sync = {{"a", kOwnId}, {"b", 2}},
               .min_in_sync = 2}),
          input);
  peer::Packet packet;
  for (auto& body : bodies) {
    cluster::Enclose({TheSample().id, "b", 2, std::move(body)},
                     *packet.add_envelopes());
  }
  return input + packet.SerializeAsString();
}

std::vector<std::string> PeerSeeds() {
  const uint64_t end = TheSample().control.point.sequence;
  replication::Backlog backlog(1 << 20);
  backlog.StartAfter(end);
  for (const std::string& payload : TheSample().payloads) {
    backlog.Add(backlog.end() + 1, 2, payload);
  }
  const replication::Append append{
      .history = {{1, 1}, {2, end + 1}},
      .previous = end,
      .entries = backlog.After(end, 1 << 20).entries,
      .committed = backlog.end(),
      .boot = kBoot};
  const replication::Ack ack{.member_id = 2,
                             .boot = 9,
                             .aligned = true,
                             .received = end,
                             .durable = end};
  return {PeerSeed("b", {append, replication::Append{.previous = backlog.end(),
                                                     .boot = kBoot}}),
          PeerSeed("a", {replication::Report{2, 1, end}, ack, ack}),
          PeerSeed("b", {replication::Append{.canvass = true},
                         replication::Append{.clock = {{9, {{{1, 2}}}}}}})};
}

bool RunPeer(std::string_view input) {
  const auto record = cluster::ParseRecord(std::string(TakePart(input)));
  peer::Packet packet;
  if (!record.ok() ||
      !packet.ParseFromArray(input.data(), static_cast<int>(input.size()))) {
    return false;
  }
  FIRMLOG_CHECK(cluster::ParseRecord(cluster::FormatRecord(*record)) == record);

  test::CutOffEnvironment environment;
  replication::Time now;
  replication::Driver driver({.self = {"a", "a:1", "a:2"}}, environment, kBoot,
                             [&now] { return now; });
  test::LooseStore store(pmem::kLineBytes, TheSample().image);
  store.options.replication = &driver;
  FIRMLOG_CHECK(store.Open().ok());
  const auto run = [&] {
    for (int i = 0; i < 4; ++i) store.core->Pump();
    now += std::chrono::milliseconds(300);
  };
  driver.Post([&record](replication::Protocol& protocol) {
    // It would not lead the first epoch that it reads of.
    replication::GroupRecord earlier = *record;
    --earlier.epoch;
    protocol.OnEtcdReply({{1, earlier}});
    protocol.OnEtcdReply({{2, *record}});
  });
  run();
  bool all_valid = true;
  for (peer::Envelope& envelope : *packet.mutable_envelopes()) {
    if (envelope.has_append()) {
      peer::Append& append = *envelope.mutable_append();
      append.set_checksum(
          pmem::Crc32c(pmem::SeedFrom(append.previous()), append.entries()));
    }
    auto message = cluster::Extract(envelope);
    all_valid &= message.ok();
    if (message.ok()) driver.Deliver(*std::move(message));
    run();
  }
  all_valid &= !store.core->signals().health.failed();

  // Whatever it took, it must be able to start again.
  replication::Driver next({}, environment, kBoot);
  store.LosePower();
  store.options.replication = &next;
  FIRMLOG_CHECK(store.Open().ok());
  store.LosePower();
  return all_valid;
}

}  // namespace

const Target kPeer = {"peer", PeerSeeds, RunPeer};

}  // namespace firmlog::fuzz
