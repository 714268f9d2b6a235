// Batches and commits, straight from protobuf's wire form to the engine's.

#ifndef FIRMLOG_SERVER_WIRE_APPEND_DECODER_H_
#define FIRMLOG_SERVER_WIRE_APPEND_DECODER_H_

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "server/engine/sequencer/request.h"

namespace firmlog::server {

// Holds what its requests view, until the next Reset(). One thread at a time.
class AppendDecoder {
 public:
  // Makes room for messages of so many bytes in all.
  void Reset(size_t message_bytes);

  // Each fills a fresh `request`, or sets its status. They take a
  // firmlog.v1.AppendRequest and a firmlog.v1.Commit.
  void DecodeAppend(std::string_view message, engine::AppendRequest& request);
  void DecodeCommit(std::string_view message, engine::AppendRequest& request);

  size_t used_bytes() const { return bytes_.size() + PartBytes(used_commits_); }
  size_t held_bytes() const {
    return bytes_.capacity() + PartBytes(commits_.size());
  }

 private:
  // `other` is given the fields that a commit's append may not have.
  template <typename Other>
  absl::Status DecodePart(std::string_view message, engine::AppendPart& part,
                          Other other);
  absl::Status DecodeCursor(std::string_view message, engine::CursorMove& move);
  absl::Status AddParts(std::string_view message,
                        engine::AppendRequest& request);
  std::string_view Keep(std::string_view text);
  size_t PartBytes(size_t commits) const;

  std::string bytes_;  // Never reallocated between resets.
  std::vector<std::unique_ptr<engine::Commit>> commits_;
  size_t used_commits_ = 0;
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_WIRE_APPEND_DECODER_H_
