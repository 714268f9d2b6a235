// How the sequencer takes work from the rings and answers it.

#ifndef FIRMLOG_SERVER_RING_RING_SOURCE_H_
#define FIRMLOG_SERVER_RING_RING_SOURCE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "server/engine/sequencer/request.h"
#include "server/ring/attached_ring.h"
#include "server/ring/switchboard.h"

namespace firmlog::server {

// It polls only the active rings. A quiet one is left with its flag set, so
// that its client rings. The engine answers in order, so requests and their
// copied bytes come from two fixed circular queues that all rings share.
// Sequencer thread only.
class RingSource final : public engine::Source {
 public:
  // `board` must outlive it.
  explicit RingSource(Switchboard& board);

  bool Poll(engine::Intake& intake) override;
  bool Flush() override;
  bool Park() override;
  void Unpark(bool signalled) override;
  int wake_fd() const override { return board_.doorbells(); }

 private:
  // What the sequencer knows of the ring at one index.
  struct Client {
    AttachedRing* ring = nullptr;
    size_t staged_bytes = 0;
    uint64_t taken_at_sweep = 0;
    bool active = false;
    bool unflushed = false;
    bool gone = false;

    bool HasWork() const;
  };

  struct Request final : RingRequest {
    void Done() override { source->Answer(*this); }

    RingSource* source = nullptr;
    Client* client = nullptr;
    size_t staged_bytes = 0;
    uint64_t staging_end = 0;
  };

  void HearFrom(size_t index);
  void RestQuietRings();
  // False if there is no room for it now.
  bool TakeOne(Client& client, engine::Intake& intake);
  void Answer(Request& request);
  void ReleaseIfDone(Client& client);

  Switchboard& board_;
  std::vector<Client*> active_;
  std::vector<Client*> unflushed_;
  size_t turn_ = 0;  // In `active_`.
  uint32_t polls_ = 0;
  bool out_of_room_ = false;  // Until the next answer.
  bool parked_ = false;

  // Each pair counts up, and returns to 0 when nothing is in flight, so that a
  // lone client keeps using the same cache lines.
  uint64_t requests_start_ = 0;
  uint64_t requests_end_ = 0;
  uint64_t staging_start_ = 0;
  uint64_t staging_end_ = 0;
  std::vector<Request> requests_;
  const std::unique_ptr<char[]> staging_;

  std::array<Client, kMaxRings> clients_;
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_RING_RING_SOURCE_H_
