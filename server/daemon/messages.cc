#include "server/daemon/messages.h"

#include <poll.h>
#include <pthread.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

namespace firmlog::server {
namespace {

constexpr size_t kMaxQueuedMessageBytes = size_t{256} << 10;
constexpr int kFlushMillis = 1000;

std::unique_ptr<spdlog::formatter> NewFormatter() {
  return std::make_unique<spdlog::pattern_formatter>(
      "%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc);
}

// Returns what could not be written.
std::string_view WriteToStandardError(std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
    if (written > 0) {
      text.remove_prefix(written);
    } else if (errno == EAGAIN) {  // Whoever shares it may have set O_NONBLOCK.
      pollfd room{.fd = STDERR_FILENO, .events = POLLOUT};
      poll(&room, 1, -1);
    } else {
      break;
    }
  }
  return text;
}

// Thread-safe. spdlog's asynchronous logger would serve only our own messages,
// and its destructor waits for a blocked write.
class MessageQueue {
 public:
  void Add(std::string_view text) {
    const std::lock_guard lock(mutex_);
    // Once one is dropped the rest are too, so that the gap is in one place.
    overflowed_ |= unwritten_bytes_ + text.size() > kMaxQueuedMessageBytes;
    if (overflowed_) {
      Drop(text);
    } else {
      queued_ += text;
      unwritten_bytes_ += text.size();
    }
    changed_.notify_one();
  }

  [[noreturn]] void Run() {
    for (uint64_t told = 0;;) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return !queued_.empty() || overflowed_; });
      std::string text;
      text.swap(queued_);
      overflowed_ = false;
      const uint64_t dropped = dropped_.load();
      lock.unlock();
      Drop(WriteToStandardError(text));
      if (dropped != told && TellOfGap(dropped - told)) told = dropped;
      unwritten_bytes_ -= text.size();
    }
  }

  bool idle() const { return unwritten_bytes_.load() == 0; }
  uint64_t dropped() const { return dropped_.load(); }

 private:
  void Drop(std::string_view text) {
    dropped_ += std::ranges::count(text, '\n');
  }

  static bool TellOfGap(uint64_t count) {
    const std::string text =
        "messages dropped because standard error did not take them: " +
        std::to_string(count);
    spdlog::memory_buf_t line;
    NewFormatter()->format({"", spdlog::level::warn, text}, line);
    return WriteToStandardError({line.data(), line.size()}).empty();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::string queued_;       // Guarded by `mutex_`.
  bool overflowed_ = false;  // Guarded by `mutex_`.
  std::atomic<size_t> unwritten_bytes_ = 0;
  std::atomic<uint64_t> dropped_ = 0;
};

// Never freed, as its thread may be in a write when the process ends.
MessageQueue* const message_queue = new MessageQueue;

void StartMessageWriter() {
  // Signals are for the other threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread writer([] { message_queue->Run(); });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  pthread_setname_np(writer.native_handle(), "messages");
  writer.detach();
}

}  // namespace

void QueueMessages() {
  StartMessageWriter();
  const auto add = [](void* /*cookie*/, const char* bytes, size_t size) {
    message_queue->Add({bytes, size});
    return static_cast<ssize_t>(size);
  };
  // gRPC, protobuf, abseil and failed checks all print to this stream, which
  // glibc lets a program replace.
  stderr = fopencookie(nullptr, "w", {.write = add});
  std::setvbuf(stderr, nullptr, _IOLBF, 0);
  spdlog::set_default_logger(spdlog::stderr_logger_mt("firmlogd"));
  spdlog::set_formatter(NewFormatter());

  std::atexit(FlushMessages);
  std::signal(SIGABRT, [](int signal) {
    FlushMessages();
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  });
}

void FlushMessages() {
  for (int i = 0; i < kFlushMillis && !message_queue->idle(); ++i) {
    poll(nullptr, 0, 1);
  }
}

void ExitAtOnce(int exit_code) {
  FlushMessages();
  std::_Exit(exit_code);
}

uint64_t DroppedMessages() { return message_queue->dropped(); }

}  // namespace firmlog::server
