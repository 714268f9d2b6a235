// What a simulation asks of both the engine and the model.

#ifndef FIRMLOG_TESTS_ENGINE_OPERATION_H_
#define FIRMLOG_TESTS_ENGINE_OPERATION_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "firmlog/types.h"
#include "server/engine/base/cursor_rights.h"
#include "server/engine/sequencer/request.h"

namespace firmlog::test {

struct PlainRecord {
  std::string key;
  std::string body;
  std::optional<int64_t> writer_time;

  bool operator==(const PlainRecord&) const = default;
};

struct AppendOp {
  std::vector<PlainRecord> records;
  std::string producer;
  uint64_t sequence = 0;
  uint64_t fence_token = 0;
  uint64_t expected_next_lsn = 0;
  std::optional<uint64_t> expected_key_lsn;
  std::optional<engine::WrappingSequence> wrapping;
};
struct CreateOp {
  LogSettings settings;
  std::optional<std::string> note;
};
struct UpdateOp {
  SettingsUpdate update;
  std::optional<std::string> note;
};
struct DeleteOp {
  uint64_t fence_token = 0;
};
struct FenceOp {};
struct TrimOp {
  uint64_t before_lsn = 0;
  uint64_t fence_token = 0;
};
struct SetCursorOp {
  std::string cursor;
  CursorUpdate update;
  engine::CursorRights rights;
  std::optional<std::string> note;  // Only in a commit.
};
struct DeleteCursorOp {
  std::string cursor;
};
struct DeleteProducerOp {
  std::string producer;
};
struct ReadOp {
  ReadOptions options;
};
// One log's share of a step of the janitor.
struct RetainOp {};

// By log. The operation's own log is not used.
struct CommitOp {
  std::vector<std::pair<std::string, AppendOp>> appends;
  std::vector<std::pair<std::string, SetCursorOp>> cursors;
};

// For an append or a commit.
struct Numbering {
  uint64_t client = 0;  // 0 is none.
  uint64_t number = 0;
  uint64_t answered_below = 0;
  bool resent = false;
};

struct Operation {
  bool is_batch() const {
    return std::holds_alternative<AppendOp>(action) ||
           std::holds_alternative<CommitOp>(action);
  }

  std::string log;
  std::variant<AppendOp, CreateOp, UpdateOp, DeleteOp, FenceOp, TrimOp,
               SetCursorOp, DeleteCursorOp, DeleteProducerOp, ReadOp, RetainOp,
               CommitOp>
      action;
  Numbering numbering;
};

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_ENGINE_OPERATION_H_
