// A file descriptor that closes itself.

#ifndef FIRMLOG_PMEM_UNIQUE_FD_H_
#define FIRMLOG_PMEM_UNIQUE_FD_H_

#include <unistd.h>

#include <utility>

namespace firmlog::pmem {

class UniqueFd {
 public:
  UniqueFd() = default;
  explicit UniqueFd(int fd) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(other.Release()) {}
  UniqueFd& operator=(UniqueFd&& other) noexcept {
    UniqueFd old(std::exchange(fd_, other.Release()));
    return *this;
  }
  ~UniqueFd() {
    if (valid()) close(fd_);
  }

  bool valid() const { return fd_ >= 0; }
  int get() const { return fd_; }
  int Release() { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

}  // namespace firmlog::pmem

#endif  // FIRMLOG_PMEM_UNIQUE_FD_H_
