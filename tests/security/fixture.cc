#include "tests/security/fixture.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>

#include "tests/support/eventually.h"

namespace firmlog::test {

std::string TextOf(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

void PutText(const std::string& path, const std::string& text) {
  using std::filesystem::perms;
  std::ofstream(path + ".new") << text;
  std::filesystem::permissions(path + ".new",
                               perms::owner_read | perms::owner_write);
  std::filesystem::rename(path + ".new", path);
}

KeyPair SecurityTest::Certify(const std::string& name, const KeyPair* issuer,
                              const std::string& other_names) {
  const std::string stem = dir_ / std::to_string(++serial_);
  KeyPair made{stem + ".crt", stem + ".key"};
  Words command = {"openssl",
                   "req",
                   "-x509",
                   "-newkey",
                   "ec",
                   "-pkeyopt",
                   "ec_paramgen_curve:prime256v1",
                   "-nodes",
                   "-subj",
                   "/CN=" + name,
                   "-out",
                   made.cert,
                   "-keyout",
                   made.key};
  if (issuer != nullptr) {
    command.insert(command.end(), {"-CA", issuer->cert, "-CAkey", issuer->key,
                                   "-addext", "basicConstraints=CA:FALSE",
                                   "-addext", "subjectAltName=" + other_names});
  }
  const ProcessResult result = RunProcess(command);
  if (result.exit_code != 0) throw std::runtime_error(result.err);
  return made;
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

void SecurityTest::Start(const Words& flags, const Words& logs) {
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

std::string SecurityTest::RefusedStart(const Words& flags,
                                       const Words& launcher) {
  const TestDaemon daemon({.flags = flags, .start = false});
  Words command = daemon.Command();
  command.insert(command.begin(), launcher.begin(), launcher.end());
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
