// The real firmlogd, for one test.

#ifndef FIRMLOG_TESTS_SUPPORT_DAEMON_H_
#define FIRMLOG_TESTS_SUPPORT_DAEMON_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "pmem/unique_fd.h"
#include "tests/support/process.h"
#include "tests/support/temp_dir.h"

namespace firmlog::test {

// The path of one of this build's programs, such as "firmlogd".
std::string BinaryPath(std::string_view name);

using Flags = std::vector<std::string>;

Flags Joined(Flags first, const Flags& second);

// The paths of a certificate and its key.
struct KeyPair {
  std::string cert;
  std::string key;
};

// Makes new files in `dir`. With no issuer, it is its own authority.
KeyPair Certify(const TempDir& dir, const std::string& name,
                const KeyPair* issuer = nullptr,
                const std::string& other_names = "IP:127.0.0.1");

// Whether this process may mount, which it then does in a namespace of its own.
// So a mount cannot outlive a killed test.
bool MakeMountsPrivate();

// A loopback port that the kernel gives to nobody else while this lives. It
// refuses connections until a server listens on it.
class ReservedPort {
 public:
  ReservedPort();

  // "127.0.0.1:PORT".
  const std::string& address() const { return address_; }
  // The bound socket.
  int fd() const { return socket_.get(); }

 private:
  pmem::UniqueFd socket_;
  std::string address_;
};

struct DaemonOptions {
  std::string medium = "emulated";
  std::string journal_size = "16MiB";
  // More arguments.
  Flags flags;
  ProcessOptions process;
  // False leaves the first Start() to the test.
  bool start = true;
};

// A daemon with its own directory, port and socket, which it keeps across
// restarts. Killed on destruction. One thread at a time; failures throw.
class TestDaemon {
 public:
  explicit TestDaemon(DaemonOptions options = {});

  // Returns once it serves.
  void Start() { Start(Command()); }
  void Start(Flags command);
  // SIGKILL, and waits.
  void Kill();
  // SIGTERM, and waits. Returns the exit code.
  int Stop();
  // Kill(), then Start().
  void Restart();

  // "127.0.0.1:PORT", "unix:PATH" and "ring:PATH".
  const std::string& address() const { return port_.address(); }
  std::string unix_address() const { return "unix:" + socket_path(); }
  std::string ring_address() const { return "ring:" + socket_path(); }

  std::string socket_path() const { return dir_ / "firmlog.sock"; }
  std::string data_dir() const { return dir_ / "data"; }
  // Holds those two, and whatever else the test puts there.
  const TempDir& dir() const { return dir_; }

  // What Start() runs, and then `more`. Later flags override earlier ones.
  Flags Command(const Flags& more = {}) const;
  // The latest run, ended or not.
  Process& process() { return *process_; }

  // Of the running daemon.
  int64_t CountThreads() const;
  int64_t CountDescriptors() const;
  int64_t ResidentBytes() const;

 private:
  int64_t CountProcEntries(std::string_view name) const;

  DaemonOptions options_;
  TempDir dir_;
  ReservedPort port_;
  std::unique_ptr<Process> process_;
};

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_SUPPORT_DAEMON_H_
