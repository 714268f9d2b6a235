#include "cli/line_reader.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>
#include <utility>

#include "command/interrupt.h"
#include "firmlog/error.h"
#include "pmem/check.h"

namespace firmlog::cli {
namespace {

// Small enough to stay in the cache while it is split and packed.
constexpr int kReadBytes = 256 << 10;

}  // namespace

LineReader::LineReader(size_t max_line_bytes)
    : max_line_bytes_(max_line_bytes),
      buffer_(max_line_bytes + kReadBytes),
      unread_(buffer_.data(), buffer_.data()) {
  // A larger pipe gives larger batches. It is no matter if this fails.
  if (fcntl(STDIN_FILENO, F_GETPIPE_SZ) < kReadBytes) {
    fcntl(STDIN_FILENO, F_SETPIPE_SZ, kReadBytes);
  }
}

absl::StatusOr<bool> LineReader::Fill(std::chrono::milliseconds wait) {
  FIRMLOG_CHECK(unread_.size() <= max_line_bytes_);
  std::array<pollfd, 2> watched = {
      {{STDIN_FILENO, POLLIN}, {InterruptFd(), POLLIN}}};
  poll(watched.data(), watched.size(), static_cast<int>(wait.count()));
  if (watched[0].revents == 0) return false;

  const size_t kept = unread_.size();
  std::memmove(buffer_.data(), unread_.data(), kept);
  unread_ = {buffer_.data(), kept};
  const ssize_t size = read(STDIN_FILENO, buffer_.data() + kept, kReadBytes);
  if (size < 0) {
    if (errno == EINTR || errno == EAGAIN) return false;
    return Refusal(Reason::kUnspecified,
                   "cannot read standard input: " +
                       std::generic_category().message(errno));
  }
  // Ctrl-C also kills the writer of a pipe, whose last line may then be cut.
  if (size == 0 && Interrupted()) return false;
  ended_ = size == 0;
  unread_ = {buffer_.data(), kept + size};
  return true;
}

std::optional<std::string_view> LineReader::Next() {
  if (dropping_) {
    const size_t end = unread_.find('\n');
    dropping_ = end == std::string_view::npos;
    unread_.remove_prefix(dropping_ ? unread_.size() : end + 1);
    if (dropping_) return std::nullopt;
  }
  const size_t newline = unread_.find('\n', std::exchange(searched_, 0));
  if (newline != std::string_view::npos) {
    const std::string_view line = unread_.substr(0, newline);
    unread_.remove_prefix(newline + 1);
    return line;
  }
  dropping_ = unread_.size() > max_line_bytes_;
  if (dropping_ || (ended_ && !unread_.empty())) {
    return std::exchange(unread_, unread_.substr(0, 0));
  }
  searched_ = unread_.size();
  return std::nullopt;
}

}  // namespace firmlog::cli
