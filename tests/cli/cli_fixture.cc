#include "tests/cli/cli_fixture.h"

#include <chrono>
#include <stdexcept>
#include <thread>
#include <utility>

namespace firmlog::test {

std::unique_ptr<Process> Shell::Spawn(const std::string& script,
                                      ProcessOptions options) const {
  options.environment["FIRMLOG_SERVER"] = server_;
  options.environment["LC_ALL"] = "C";
  return std::make_unique<Process>(
      std::vector<std::string>{"bash", "-eo", "pipefail", "-c",
                               "cd \"$1\"; PATH=$2:$PATH; " + script, "bash",
                               dir_.path(), BinaryPath("")},
      std::move(options));
}

ProcessResult Shell::Run(const std::string& script, std::string input) const {
  return Spawn(script, {.input = std::move(input)})->Wait();
}

std::string Shell::Out(const std::string& script, std::string input) const {
  ProcessResult result = Run(script, std::move(input));
  if (result.exit_code != 0) {
    throw std::runtime_error(script + ": exit " +
                             std::to_string(result.exit_code) + ": " +
                             result.err);
  }
  return std::move(result.out);
}

std::unique_ptr<Process> Shell::Start(const std::string& command) const {
  return Spawn("exec " + command, {.pipe_input = true});
}

testing::AssertionResult Shell::Eventually(const std::string& script,
                                           std::string_view expected) const {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (true) {
    const ProcessResult result = Run(script);
    if (result.out == expected) return testing::AssertionSuccess();
    if (std::chrono::steady_clock::now() > deadline) {
      return testing::AssertionFailure() << result.out << result.err;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
  }
}

testing::AssertionResult Exits(const ProcessResult& result, int code,
                               std::string_view text) {
  if (result.exit_code == code && result.err.find(text) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << "exit " << result.exit_code << ": " << result.err;
}

double JsonNumber(const std::string& json, const std::string& name) {
  const std::string label = '"' + name + "\":";
  const size_t at = json.find(label);
  if (at == std::string::npos) {
    throw std::runtime_error("no " + label + " in " + json);
  }
  return std::stod(json.substr(at + label.size()));
}

std::string Seq(uint64_t first, uint64_t last) {
  std::string lines;
  for (uint64_t i = first; i <= last; ++i) lines += std::to_string(i) + '\n';
  return lines;
}

CliTest::CliTest()
    : sh_(GetParam() == "ring" ? daemon_.ring_address() : daemon_.address()) {
  sh_.Out("firmlog create log");
}

}  // namespace firmlog::test
