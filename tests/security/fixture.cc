#include "tests/security/fixture.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <stdexcept>

#include "tests/support/eventually.h"

namespace firmlog::test {

void PutText(const std::string& path, const std::string& text) {
  using std::filesystem::perms;
  std::ofstream(path + ".new") << text;
  std::filesystem::permissions(path + ".new",
                               perms::owner_read | perms::owner_write);
  std::filesystem::rename(path + ".new", path);
}

std::string SecurityTest::Token(const std::string& token) {
  return "token-sha256:" +
         RunProcess({"sha256sum"}, {.input = token}).out.substr(0, 64);
}

std::string SecurityTest::ThisUser() {
  return "user:" + std::to_string(geteuid());
}

std::string SecurityTest::AccessFlag(const std::string& rules) {
  PutText(dir_ / "access", rules);
  return "--access=" + dir_ / "access";
}

void SecurityTest::Start(const Flags& flags, const Flags& logs) {
  daemon_ = std::make_unique<TestDaemon>(
      DaemonOptions{.flags = flags, .start = false});
  if (!logs.empty()) {
    TestDaemon open({.flags = {"--data=" + daemon_->data_dir()}});
    const auto client = Must(Client::Connect(open.address()));
    for (const std::string& log : logs) Must(client->CreateLog(log));
  }
  daemon_->Start();
}

void SecurityTest::ChangeRules(const std::string& rules) {
  const size_t said = daemon_->process().err().size();
  AccessFlag(rules);
  if (!Eventually([&] {
        return daemon_->process().err().find("loaded the access", said) !=
               std::string::npos;
      })) {
    throw std::runtime_error(daemon_->process().err());
  }
}

absl::StatusOr<std::unique_ptr<Client>> SecurityTest::WithToken(
    const std::string& token) {
  return Client::Connect(daemon_->address(), {.token = token});
}

std::string SecurityTest::RefusedStart(const Flags& flags,
                                       const Flags& launcher) {
  const TestDaemon daemon({.flags = flags, .start = false});
  Flags command = Joined(launcher, daemon.Command());
  const ProcessResult result = RunProcess(command);
  EXPECT_EQ(result.exit_code, 2) << result.err;
  EXPECT_FALSE(std::filesystem::exists(daemon.data_dir()));
  command.emplace_back("--check-config");
  EXPECT_EQ(RunProcess(command).exit_code, 2)
      << "--check-config missed: " << result.err;
  return result.err;
}

testing::AssertionResult Says(const std::string& text,
                              const std::string& part) {
  return testing::AssertionResult(text.find(part) != std::string::npos) << text;
}

}  // namespace firmlog::test
