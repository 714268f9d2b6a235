// What transports hand to the sequencer.

#ifndef FIRMLOG_SERVER_ENGINE_SEQUENCER_REQUEST_H_
#define FIRMLOG_SERVER_ENGINE_SEQUENCER_REQUEST_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "firmlog/types.h"
#include "server/engine/base/cursor_rights.h"
#include "server/engine/format/entry_format.h"

namespace firmlog::engine {

class AppendRequest;

// Ties pipelined appends together, so that none commits after a failure that it
// depends on. The transport owns it and keeps it until all its requests are
// done; only the sequencer thread touches it.
class Session {
 public:
  // Whether every batch is refused until one resumes.
  bool failed() const { return failed_; }
  // Whether the batch that it names as `after_batch` may have been refused.
  bool Stops(const AppendRequest& request) const;
  // For each request that has had its turn, and was not refused for failed().
  void Note(const AppendRequest& request);

 private:
  bool failed_ = false;
  // The numbers of refused batches whose answers the client may not have yet.
  std::vector<uint64_t> refused_;
  uint64_t dropped_through_ = 0;  // From those, to keep them bounded.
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

// For a producer that counts its records from 0 in 31 bits, which wrap, and
// starts again in each higher epoch. A lower epoch gets kConflict. A retry is
// known by its sequence and count alone.
struct WrappingSequence {
  uint16_t epoch = 0;  // Below 2^15.
  uint32_t number = 0;
  // Whether it may begin a producer that the log does not know, though it is
  // not 0.
  bool may_begin = false;
};

// The records for one log. See firmlog.v1.AppendRequest.
struct AppendPart {
  LogRef log;
  std::string_view records;  // Packed; see firmlog/records.h.
  std::string_view producer;
  uint64_t sequence = 0;
  uint64_t fence_token = 0;
  uint64_t expected_next_lsn = 0;
  std::optional<uint64_t> expected_key_lsn;
  RecordRules rules = RecordRules::kApi;
  std::optional<WrappingSequence> wrapping;  // In place of `sequence`.

  // The sequencer sets these.
  uint32_t record_count = 0;
  bool is_extended = false;
  AppendResult result;
};

struct CursorMove {
  LogRef log;
  std::string_view name;
  CursorUpdate update;
  CursorRights rights;
  Note note;  // Only in a commit.
};

// It has at most kMaxCommitParts, and no producer.
struct Commit {
  std::vector<AppendPart> appends;
  std::vector<CursorMove> cursors;
};

// What a commit does to a queue. It is refused as kUnavailable unless its maker
// still has the last word: a dispatcher by its term, a redrive by its mark.
struct QueueChange {
  ProgressEntry entry;
  uint64_t term = 0;
  RedriveMark redriven;
};

// One batch. The transport owns the request and all that it views, and leaves
// them alone from submission until Done(). Nothing in it need be valid: the
// sequencer checks everything. The bytes must be private to the daemon.
class AppendRequest : public Request, public AppendPart {
 public:
  // Called once, on the sequencer thread, after `status` and `result` are set
  // and what they reflect is committed. Requests are done in the order that
  // they were submitted. Must not block; may destroy or reuse the request.
  virtual void Done() = 0;

  std::span<AppendPart> appends() {
    return commit == nullptr ? std::span(static_cast<AppendPart*>(this), 1)
                             : commit->appends;
  }
  std::span<const CursorMove> cursors() const {
    return commit == nullptr ? std::span<const CursorMove>() : commit->cursors;
  }

  // If set, it takes the place of the request's own part, whose `result` then
  // says only whether it is a duplicate.
  Commit* commit = nullptr;
  // Only with a commit, which may be empty.
  const QueueChange* queue = nullptr;
  BatchStamp stamp;
  uint64_t after_batch = 0;
  bool resent = false;
  bool resume = false;
  Session* session = nullptr;  // Null for a batch on its own.
  // If set, it is woken after the run of Done() calls that includes this one.
  // It must outlive the engine's Close().
  Waker* waker = nullptr;

  // In: OK, or a refusal that the transport has decided on, which is then
  // answered in its turn. Out: the answer.
  absl::Status status;

 protected:
  AppendRequest() : Request(/*is_command=*/false) {}
  ~AppendRequest() = default;

 private:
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
