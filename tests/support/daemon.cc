#include "tests/support/daemon.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/socket.h>

#include <cerrno>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <system_error>
#include <utility>

namespace firmlog::test {

std::string BinaryPath(std::string_view name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
}

Flags Joined(Flags first, const Flags& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

KeyPair Certify(const TempDir& dir, const std::string& name,
                const KeyPair* issuer, const std::string& other_names) {
  static int serial = 0;
  const std::string stem = dir / std::to_string(++serial);
  KeyPair made{stem + ".crt", stem + ".key"};
  const ProcessResult result = RunProcess(Joined(
      {"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
       "ec_paramgen_curve:prime256v1", "-nodes", "-subj", "/CN=" + name,
       "-addext", "subjectAltName=" + other_names, "-out", made.cert, "-keyout",
       made.key},
      issuer == nullptr ? Flags{}
                        : Flags{"-CA", issuer->cert, "-CAkey", issuer->key,
                                "-addext", "basicConstraints=CA:FALSE"}));
  if (result.exit_code != 0) throw std::runtime_error(result.err);
  return made;
}

bool MakeMountsPrivate() {
  return unshare(CLONE_NEWNS) == 0 &&
         mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
}

ReservedPort::ReservedPort()
    : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET,
                      .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  // Sockets that both set SO_REUSEADDR share a port while only one listens.
  const int on = 1;
  if (bind(fd(), generic, size) != 0 ||
      setsockopt(fd(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) != 0 ||
      getsockname(fd(), generic, &size) != 0) {
    throw std::system_error(errno, std::generic_category(), "no free port");
  }
  address_ = "127.0.0.1:" + std::to_string(ntohs(address.sin_port));
}

TestDaemon::TestDaemon(DaemonOptions options) : options_(std::move(options)) {
  if (options_.start) Start();
}

Flags TestDaemon::Command(const Flags& more) const {
  return Joined(
      {BinaryPath("firmlogd"), "--data=" + data_dir(),
       "--medium=" + options_.medium, "--journal-size=" + options_.journal_size,
       "--listen=" + address(), "--socket=" + socket_path(), "--metrics=off"},
      Joined(options_.flags, more));
}

void TestDaemon::Start(Flags command) {
  process_ = std::make_unique<Process>(std::move(command), options_.process);
  if (!process_->WaitForErr(" ready\n")) {
    throw std::runtime_error("firmlogd did not start: " + process_->err());
  }
}

void TestDaemon::Kill() {
  process_->Signal(SIGKILL);
  process_->Wait();
}

int TestDaemon::Stop() {
  process_->Signal(SIGTERM);
  return process_->Wait().exit_code;
}

void TestDaemon::Restart() {
  Kill();
  Start();
}

int64_t TestDaemon::CountProcEntries(std::string_view name) const {
  const std::filesystem::path proc = "/proc/" + std::to_string(process_->pid());
  return std::distance(std::filesystem::directory_iterator(proc / name), {});
}

int64_t TestDaemon::CountThreads() const { return CountProcEntries("task"); }

int64_t TestDaemon::CountDescriptors() const { return CountProcEntries("fd"); }

int64_t TestDaemon::ResidentBytes() const {
  std::ifstream statm("/proc/" + std::to_string(process_->pid()) + "/statm");
  int64_t mapped_pages = 0;
  int64_t resident_pages = 0;
  if (!(statm >> mapped_pages >> resident_pages)) {
    throw std::runtime_error("firmlogd is not running");
  }
  return resident_pages * sysconf(_SC_PAGESIZE);
}

}  // namespace firmlog::test
