// What transports hand to the sequencer.

#ifndef FIRMLOG_SERVER_ENGINE_SEQUENCER_REQUEST_H_
#define FIRMLOG_SERVER_ENGINE_SEQUENCER_REQUEST_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "firmlog/types.h"

namespace firmlog::engine {

// Ties pipelined appends together, so that nothing commits after a failed one.
// The transport owns it and keeps it until all its requests are done; only the
// sequencer thread touches it.
struct Session {
  bool failed = false;
};

// A place in the sequencer's inbox.
class Request {
 protected:
  explicit Request(bool is_command) : is_command_(is_command) {}
  ~Request() = default;

 private:
  friend class Inbox;
  friend class Sequencer;

  Request* next_ = nullptr;
  bool is_command_;
};

// The thread of a transport that takes many answers at once.
class Waker {
 public:
  // Must not block.
  virtual void Wake() = 0;

 protected:
  ~Waker() = default;
};

// One batch. The transport owns the request and the bytes that it views, and
// leaves both alone from submission until Done(). Nothing in it need be valid:
// the sequencer checks everything. The bytes must be private to the daemon.
class AppendRequest : public Request {
 public:
  // Called once, on the sequencer thread, after `status` and `result` are set
  // and what they reflect is committed. Requests are done in the order that
  // they were submitted. Must not block; may destroy or reuse the request.
  virtual void Done() = 0;

  // See firmlog.v1.AppendRequest.
  LogRef log;
  std::string_view records;  // Packed; see firmlog/records.h.
  std::string_view producer;
  uint64_t sequence = 0;
  uint64_t fence_token = 0;
  uint64_t expected_next_lsn = 0;
  std::optional<uint64_t> expected_key_lsn;
  bool resume = false;
  Session* session = nullptr;  // Null for a batch on its own.
  // If set, it is woken after the run of Done() calls that includes this one.
  // It must outlive the engine's Close().
  Waker* waker = nullptr;

  // In: OK, or a refusal that the transport has decided on, which is then
  // answered in its turn and fails the session. Out: the answer.
  absl::Status status;
  AppendResult result;

 protected:
  AppendRequest() : Request(/*is_command=*/false) {}
  ~AppendRequest() = default;

 private:
  friend class Engine;
  friend class Sequencer;

  uint64_t submitted_nanos_ = 0;  // 0 for a Source's request.
};

// Takes requests from a Source. Sequencer thread only.
class Intake {
 public:
  // False while the sequencer has all the work that it can hold.
  virtual bool accepting() const = 0;
  // Never calls Done() before it returns.
  virtual void Accept(AppendRequest& request) = 0;

 protected:
  ~Intake() = default;
};

// A transport that the sequencer polls itself. Every call is made on the
// sequencer thread, and none may block.
class Source {
 public:
  // Hands over what has arrived, while `intake` is accepting. Returns whether
  // there was any.
  virtual bool Poll(Intake& intake) = 0;
  // Called after a run of Done() calls, as the moment to wake clients. Returns
  // whether one of them needs this thread's CPU to go on.
  virtual bool Flush() = 0;

  // The sequencer is about to sleep. Returns true if wake_fd() will turn
  // readable when work arrives, or false if some has arrived already.
  virtual bool Park() = 0;
  // Follows every Park(). `signalled` says whether wake_fd() was readable.
  virtual void Unpark(bool signalled) = 0;
  virtual int wake_fd() const = 0;

 protected:
  ~Source() = default;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_SEQUENCER_REQUEST_H_
