#include "server/engine/base/doorbell.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <array>

namespace firmlog::engine {

Doorbell::Doorbell() : event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

void Doorbell::Wake() {
  if (state_.exchange(kWoken) == kAsleep) eventfd_write(event_.get(), 1);
}

bool Doorbell::Wait(std::optional<std::chrono::milliseconds> timeout,
                    int other_fd) {
  std::array<pollfd, 2> fds = {{{event_.get(), POLLIN}, {other_fd, POLLIN}}};
  if (state_.exchange(kAsleep) != kWoken) {
    poll(fds.data(), fds.size(),
         timeout.has_value() ? static_cast<int>(timeout->count()) : -1);
  }
  state_.exchange(kAwake);
  eventfd_t count = 0;
  if (fds[0].revents != 0) eventfd_read(event_.get(), &count);
  return fds[1].revents != 0;
}

}  // namespace firmlog::engine
