// The ring: a hello, the start of the arena as a part, and then slots.

#include <sys/socket.h>

#include <deque>

#include "firmlog/records.h"
#include "server/ring/attached_ring.h"
#include "server/ring/ring_server.h"
#include "tests/fuzz/sample_store.h"
#include "tests/fuzz/target.h"

namespace firmlog::fuzz {
namespace {

std::vector<std::string> RingSeeds() {
  std::string data = "keyedp";
  const std::array<HeaderView, 1> headers = {{{"name", "value"}}};
  FIRMLOG_CHECK(PackRecord("body", "a", headers, data, /*writer_time=*/1).ok());
  FIRMLOG_CHECK(PackRecord("bare", "", {}, data).ok());
  ring::Submission slot{.data_offset = offsetof(ring::Mapping, arena),
                        .records_size = static_cast<uint32_t>(data.size() - 6),
                        .log_size = 5,
                        .producer_size = 1,
                        .sequence = 31};
  std::string input(pmem::BytesOf(ring::Hello{ring::kMagic, 1, 1}));
  AddPart(data, input);
  input += pmem::BytesOf(slot);
  slot.data_offset = offsetof(ring::Mapping, submissions) + sizeof(slot) +
                     offsetof(ring::Submission, inline_data);
  data.copy(slot.inline_data.data(), slot.inline_data.size());
  input += pmem::BytesOf(slot);
  // A commit that appends an empty record to "plain".
  const std::string commit =
      std::string(pmem::BytesOf(ring::Numbering{{'c'}, 2, 1, 1})) +
      std::string("\x0a\x09\x0a\x05plain\x12\x00", 11);
  slot = {.data_offset = slot.data_offset + uint32_t{sizeof(slot)},
          .records_size = 11,
          .flags = ring::kSubmissionNumbered | ring::kSubmissionCommit};
  commit.copy(slot.inline_data.data(), commit.size());
  return {input.append(pmem::BytesOf(slot))};
}

bool Greets(engine::Engine& engine, security::Guard& guard,
            std::string_view hello) {
  std::array<int, 2> ends{};
  FIRMLOG_CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
  const pmem::UniqueFd client(ends[0]);
  send(client.get(), hello.data(), hello.size(), 0);
  const auto server = *server::RingServer::Start(engine, guard);
  const bool attached = server->Attach(pmem::UniqueFd(ends[1])).ok();
  ring::Welcome welcome{};
  FIRMLOG_CHECK(recv(client.get(), &welcome, sizeof(welcome), 0) ==
                sizeof(welcome));
  FIRMLOG_CHECK(attached == (welcome.reason == 0));
  return attached;
}

bool RunRing(std::string_view input) {
  test::LooseStore store(pmem::kLineBytes, TheSample().image);
  FIRMLOG_CHECK(store.Open().ok());
  security::Guard guard;
  // A server takes milliseconds to start, which the usual hello is spared.
  const std::string_view hello = input.substr(0, sizeof(ring::Hello));
  input.remove_prefix(hello.size());
  if (hello != pmem::BytesOf(ring::Hello{ring::kMagic, 1, 1})) {
    return Greets(*store.engine, guard, hello);
  }

  auto owned = *server::AttachedRing::Map(server::CreateRingMemory()->get());
  ring::Mapping& mapping = *owned;
  server::AttachedRing ring(std::move(owned), {}, {guard, {}});
  TakePart(input).copy(mapping.arena.data(), mapping.arena.size());
  std::deque<CopiedRequest> requests;
  while (!input.empty() && requests.size() < ring::kSlots) {
    mapping.submissions[requests.size()] = Take<ring::Submission>(input);
    CopiedRequest& request = requests.emplace_back();
    const auto extent = ring.ReadHeader(request);
    request.copy.resize(extent.size() + 1);
    ring.Take(extent, request.copy.data(), request);
    engine::AppendRequest* const pointer = &request;
    store.engine->Submit({&pointer, 1});
  }
  bool all_stored = true;
  for (CopiedRequest& request : requests) {
    while (!request.done) store.core->Pump();
    ring.Complete(request);
    all_stored &= request.status.ok();
  }
  FIRMLOG_CHECK(test::Dump(*store.engine).ok());
  Exercise(store);
  return all_stored;
}

}  // namespace

const Target kRing = {"ring", RingSeeds, RunRing};

}  // namespace firmlog::fuzz
