// Linked into a program, this gives each closed standard stream a stand-in that
// fails as the closed one would. A file or a socket would otherwise take its
// number, and get what was meant for the stream.

#include <fcntl.h>
#include <unistd.h>

#include <initializer_list>

namespace firmlog {
namespace {

void ReserveStandardStreams(int /*argc*/, char** /*argv*/, char** /*envp*/) {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) {
      open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
    }
  }
}

// main() is too late: gRPC opens a descriptor as it is loaded.
[[gnu::used, gnu::section(".preinit_array")]] const auto kBeforeLibraries =
    &ReserveStandardStreams;

}  // namespace
}  // namespace firmlog
