#include "cli/counted_output.h"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <ctime>
#include <utility>

#include "command/interrupt.h"
#include "command/output.h"
#include "pmem/check.h"

namespace firmlog::cli {
namespace {

// No event tells a writer that its reader has read, so it looks now and then.
constexpr int64_t kFirstPauseNanos = 20'000;
constexpr int64_t kLongestPauseNanos = 50'000'000;

// Those of POLLOUT, POLLERR and POLLHUP that hold now.
int OutputEvents() {
  pollfd output = {STDOUT_FILENO, POLLOUT};
  poll(&output, 1, 0);
  return output.revents;
}

bool IsGone(int events) { return (events & ~POLLOUT) != 0; }

}  // namespace

CountedOutput::CountedOutput(std::function<absl::Status()> on_progress)
    : on_progress_(std::move(on_progress)) {}

CountedOutput::Kind CountedOutput::KindOfOutput() {
  struct stat output = {};
  fstat(STDOUT_FILENO, &output);
  if (S_ISFIFO(output.st_mode)) return Kind::kPipe;
  return S_ISSOCK(output.st_mode) ? Kind::kSocket : Kind::kFile;
}

absl::Status CountedOutput::Write(std::string_view bytes) {
  if (bytes.empty()) return absl::OkStatus();
  given_ += bytes.size();
  if (kind_ == Kind::kFile) {
    const absl::Status status = WriteOut(bytes);
    taken_ = given_ - bytes.size();
    return status;
  }
  // A socket shows progress only when it is empty.
  if (kind_ == Kind::kSocket) FIRMLOG_RETURN_IF_ERROR(Await(Until::kRead));
  FIRMLOG_RETURN_IF_ERROR(SendLastByte());
  FIRMLOG_RETURN_IF_ERROR(Send(bytes.substr(0, bytes.size() - 1)));
  last_byte_ = bytes.back();
  return absl::OkStatus();
}

absl::Status CountedOutput::Drain() {
  if (!last_byte_) return absl::OkStatus();
  absl::Status status = Await(Until::kRead);
  if (status.ok()) status = SendLastByte();
  if (status.ok()) status = Await(Until::kRead);
  // A reader that goes on should not be left with an unfinished line.
  if (last_byte_ && OutputEvents() == POLLOUT) {
    Print({&*last_byte_, 1}).IgnoreError();
  }
  last_byte_.reset();
  return status;
}

bool CountedOutput::ReaderHasGone() { return IsGone(OutputEvents()); }

absl::Status CountedOutput::SendLastByte() {
  if (!last_byte_) return absl::OkStatus();
  FIRMLOG_RETURN_IF_ERROR(Send({&*last_byte_, 1}));
  last_byte_.reset();
  return absl::OkStatus();
}

// In pieces that do not block, so as to keep looking at a slow reader.
absl::Status CountedOutput::Send(std::string_view bytes) {
  while (!bytes.empty()) {
    FIRMLOG_RETURN_IF_ERROR(Await(Until::kRoom));
    const std::string_view piece = bytes.substr(0, PIPE_BUF);
    FIRMLOG_RETURN_IF_ERROR(Print(piece));
    sent_ += piece.size();
    bytes.remove_prefix(piece.size());
  }
  return absl::OkStatus();
}

absl::Status CountedOutput::Await(Until until) {
  const bool for_room = until == Until::kRoom;
  for (int64_t pause = kFirstPauseNanos;;
       pause = std::min(2 * pause, kLongestPauseNanos)) {
    // Before the look, since a reader may read its last and then go.
    const int events = OutputEvents();
    Look();
    if (!for_room && read_ == sent_) return absl::OkStatus();
    if (Interrupted()) return Interruption();
    if (IsGone(events)) return BrokenPipe();
    FIRMLOG_RETURN_IF_ERROR(on_progress_());
    if (for_room && events == POLLOUT) return absl::OkStatus();
    std::array<pollfd, 2> watched = {
        {{STDOUT_FILENO}, {InterruptFd(), POLLIN}}};
    if (for_room) watched[0].events = POLLOUT;
    const timespec timeout = {0, pause};
    ppoll(watched.data(), watched.size(), &timeout, nullptr);
  }
}

void CountedOutput::Look() {
  int unread = 0;
  ioctl(STDOUT_FILENO, kind_ == Kind::kPipe ? FIONREAD : SIOCOUTQ, &unread);
  // A socket does not count in bytes, and is emptied when its reader goes.
  if (kind_ == Kind::kSocket && (unread > 0 || ReaderHasGone())) return;
  // What others have written to the pipe only makes this too low.
  const uint64_t read = sent_ - std::min<uint64_t>(unread, sent_);
  if (read > read_) taken_ = std::exchange(read_, read);
}

}  // namespace firmlog::cli
