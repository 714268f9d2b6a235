// What this host's other users get over TCP.

#include <fcntl.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <netdb.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <random>

#include "pmem/unique_fd.h"
#include "server/security/file_rights.h"
#include "server/security/local_gate.h"
#include "tests/security/fixture.h"

namespace firmlog::test {
namespace {

using pmem::UniqueFd;

class LocalUsersTest : public SecurityTest {
 protected:
  void SetUp() override {
    const passwd* const nobody = getpwnam("nobody");
    if (geteuid() != 0 || nobody == nullptr) {
      GTEST_SKIP() << "only root can act as the user nobody";
    }
    user_ = nobody->pw_uid;
    group_ = nobody->pw_gid;
  }

  // What `open` opens, as that user.
  template <typename Open>
  UniqueFd OpenAsOther(const Open& open) {
    setfsgid(group_);
    setfsuid(user_);
    UniqueFd opened(open());
    setfsuid(0);
    setfsgid(0);
    return opened;
  }

  // Calls `use` with the address.
  template <typename Use>
  static int WithAddress(const std::string& host, const std::string& port,
                         const Use& use) {
    const addrinfo hints{.ai_flags = AI_NUMERICHOST,
                         .ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (getaddrinfo(host.c_str(), port.c_str(), &hints, &found) != 0) return -1;
    const int result = use(*found);
    freeaddrinfo(found);
    return result;
  }

  UniqueFd ConnectAsOther(const std::string& host, const std::string& port,
                          const std::string& device = "") {
    UniqueFd client;
    EXPECT_EQ(
        WithAddress(host, port,
                    [&](const addrinfo& to) {
                      client = OpenAsOther([&to] {
                        return socket(to.ai_family, SOCK_STREAM, 0);
                      });
                      setsockopt(client.get(), SOL_SOCKET, SO_BINDTODEVICE,
                                 device.data(), device.size());
                      return connect(client.get(), to.ai_addr, to.ai_addrlen);
                    }),
        0);
    return client;
  }

  // The first bytes or, for HTTP, all that a port on 127.0.0.1 answers.
  std::string AskAsOther(const ReservedPort& port, const std::string& request) {
    const std::string& address = port.address();
    const UniqueFd client =
        ConnectAsOther("127.0.0.1", address.substr(address.find(':') + 1));
    send(client.get(), request.data(), request.size(), MSG_NOSIGNAL);
    std::string answer(size_t{1} << 20, '\0');
    const ssize_t size =
        recv(client.get(), answer.data(), answer.size(), MSG_WAITALL);
    return answer.substr(0, std::max<ssize_t>(size, 0));
  }

  absl::Status ListAsOther(const ClientOptions& options = {}) {
    EXPECT_EQ(seteuid(user_), 0);
    const auto client = Client::Connect(daemon_->address(), options);
    const absl::Status status =
        client.ok() ? (*client)->ListLogs().status() : client.status();
    EXPECT_EQ(seteuid(0), 0);
    return status;
  }

  std::string GroupFlag() const {
    return "--socket-group=" + std::to_string(group_);
  }
  void OpenDirectory() {
    ASSERT_EQ(chmod(daemon_->dir().path().c_str(), 0755), 0);
  }

  uid_t user_ = 0;
  gid_t group_ = 0;
};

TEST_F(LocalUsersTest, TheKernelNamesThePeerOnEachKindOfAddress) {
  struct Case {
    std::string listen, connect, device;
  };
  security::Guard guard;
  const security::LocalGate closed(guard, std::nullopt);
  const security::LocalGate open(guard, group_);
  for (const Case& each :
       {Case{"127.0.0.1", "127.0.0.1"}, Case{"127.1.2.3", "127.1.2.3"},
        Case{"127.0.0.1", "127.0.0.1", "lo"}, Case{"::1", "::1"},
        Case{"::1", "::1", "lo"}, Case{"::ffff:127.0.0.1", "127.0.0.1"},
        Case{"127.0.0.1", "::ffff:127.0.0.1"},
        Case{"127.0.0.1", "::ffff:127.0.0.1", "lo"}}) {
    SCOPED_TRACE(each.listen + " " + each.connect + " " + each.device);
    const auto listen_on = [](const std::string& host) {
      UniqueFd listener;
      const int failed = WithAddress(host, "0", [&](const addrinfo& at) {
        listener = UniqueFd(socket(at.ai_family, SOCK_STREAM, 0));
        return bind(listener.get(), at.ai_addr, at.ai_addrlen);
      });
      return failed == 0 && listen(listener.get(), 1) == 0 ? std::move(listener)
                                                           : UniqueFd();
    };
    if ((each.listen + each.connect).find(':') != std::string::npos &&
        !listen_on("::1").valid()) {
      continue;  // This host has no IPv6.
    }
    const UniqueFd listener = listen_on(each.listen);
    sockaddr_in6 bound{};  // Both families have the port in one place.
    socklen_t size = sizeof(bound);
    ASSERT_EQ(
        getsockname(listener.get(), reinterpret_cast<sockaddr*>(&bound), &size),
        0);
    UniqueFd client = ConnectAsOther(
        each.connect, std::to_string(ntohs(bound.sin6_port)), each.device);
    const UniqueFd accepted(accept(listener.get(), nullptr, nullptr));
    EXPECT_TRUE(Says(closed.Check(accepted.get(), security::kAdmin).ToString(),
                     "user " + std::to_string(user_) + " may not"));
    EXPECT_OK(open.Check(accepted.get(), security::kAdmin));
    // What it sent can still be read, though its socket now has no user.
    client = UniqueFd();
    EXPECT_FALSE(closed.Check(accepted.get(), security::kAdmin).ok());
  }
}

TEST_F(LocalUsersTest, ModesAndAclsAreReadAsTheKernelReadsThem) {
  ASSERT_EQ(chmod(dir_.path().c_str(), 0755), 0);
  const std::string file = dir_ / "inner/file";
  std::filesystem::create_directory(dir_ / "inner");
  PutText(file, "");
  std::mt19937 random(1);
  const auto bits = [&random] { return static_cast<uint16_t>(random() % 8); };
  std::array<int, 2> answers{};
  for (int round = 0; round < 300; ++round) {
    for (const std::string& path : {dir_ / "inner", file}) {
      const auto or_other = [&](uint32_t id) {
        return random() % 3 == 0 ? id : 54321;
      };
      removexattr(path.c_str(), "system.posix_acl_access");
      ASSERT_EQ(chown(path.c_str(), or_other(user_), or_other(group_)), 0);
      ASSERT_EQ(chmod(path.c_str(), random() % 01000), 0);
      const struct {
        posix_acl_xattr_header header;
        std::array<posix_acl_xattr_entry, 6> entries;
      } acl = {{POSIX_ACL_XATTR_VERSION},
               {{{ACL_USER_OBJ, bits()},
                 {ACL_USER, bits(), or_other(user_)},
                 {ACL_GROUP_OBJ, bits()},
                 {ACL_GROUP, bits(), or_other(group_)},
                 {ACL_MASK, bits()},
                 {ACL_OTHER, bits()}}}};
      if (round % 2 == 0)
        setxattr(path.c_str(), "system.posix_acl_access", &acl, sizeof(acl), 0);
    }
    const bool opened =
        OpenAsOther([&file] { return open(file.c_str(), O_WRONLY); }).valid();
    ASSERT_EQ(security::MayWrite(user_, file), opened) << round;
    ++answers[opened ? 1 : 0];
  }
  EXPECT_GT(answers[0], 0);
  EXPECT_GT(answers[1], 0);
}

TEST_F(LocalUsersTest, TcpAdmitsThoseWhomTheSocketWould) {
  Start({GroupFlag()});
  EXPECT_TRUE(Denied(ListAsOther(), "--socket-group"));
  EXPECT_TRUE(daemon_->process().WaitForErr("refused a connection: user"));
  OpenDirectory();
  EXPECT_OK(ListAsOther());
  const std::string socket = daemon_->socket_path();
  ASSERT_EQ(chmod(socket.c_str(), 0600), 0);
  EXPECT_TRUE(Denied(ListAsOther()));
  PutText(socket, "");
  ASSERT_EQ(chmod(socket.c_str(), 0666), 0);
  EXPECT_TRUE(Denied(ListAsOther()));
  EXPECT_OK(Client::Connect(daemon_->address()));
  EXPECT_EQ(daemon_->Stop(), 0);

  Start({"--socket=off", "--insecure"});
  EXPECT_TRUE(Denied(ListAsOther()));
  Start({"--socket=off", GroupFlag()});
  EXPECT_OK(ListAsOther());
}

TEST_F(LocalUsersTest, OnlyAuthenticationTakesTheSocketsPlace) {
  const KeyPair ca = Certify(dir_, "ca");
  const KeyPair own = Certify(dir_, "server", &ca);
  std::filesystem::permissions(dir_.path(), std::filesystem::perms(0755));
  std::filesystem::permissions(ca.cert, std::filesystem::perms(0644));
  Start({"--tls-cert=" + own.cert, "--tls-key=" + own.key});
  EXPECT_TRUE(Denied(ListAsOther({.tls = TlsOptions{ca.cert}}), "--access"));
  Start({AccessFlag(Token("t") + " read *")});
  EXPECT_OK(ListAsOther({.token = "t"}));
}

TEST_F(LocalUsersTest, AScraperSeesNamesOnlyIfItCouldListThem) {
  const auto scrape = [this](Flags flags) {
    const ReservedPort port;
    flags.push_back("--metrics=" + port.address());
    Start(flags, {"payroll"});
    OpenDirectory();
    const std::string text = AskAsOther(port, "GET /metrics HTTP/1.0\r\n\r\n");
    EXPECT_TRUE(Says(text, "\nfirmlog_journal_used_bytes "));
    return text;
  };
  EXPECT_FALSE(Says(scrape({}), "payroll"));
  EXPECT_TRUE(Says(scrape({GroupFlag()}), "payroll"));
  EXPECT_TRUE(Says(scrape({"--public-metrics"}), "payroll"));
  EXPECT_FALSE(
      Says(scrape({GroupFlag(), AccessFlag("user:nobody read a")}), "payroll"));
}

TEST_F(LocalUsersTest, ThePeersPortAdmitsOnlyThoseWhoMayDoEverything) {
  // An admitted connection is told that it should speak HTTP/2.
  const auto admits = [this](Flags flags) {
    const ReservedPort etcd;
    const ReservedPort peers;
    flags.insert(flags.end(),
                 {"--group=g", "--member=a", "--etcd=" + etcd.address(),
                  "--peer-listen=" + peers.address()});
    daemon_ = std::make_unique<TestDaemon>(
        DaemonOptions{.flags = flags, .start = false});
    OpenDirectory();
    Process member(daemon_->Command());
    EXPECT_TRUE(member.WaitForErr("for peers on")) << member.err();
    return !AskAsOther(peers, "GET / HTTP/1.0\r\n\r\n").empty();
  };
  EXPECT_FALSE(admits({}));
  EXPECT_TRUE(admits({GroupFlag()}));
  EXPECT_FALSE(admits({GroupFlag(), AccessFlag("user:nobody read,append *")}));
}

}  // namespace
}  // namespace firmlog::test
