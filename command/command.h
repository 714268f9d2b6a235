// Declaring commands and parsing the command line. This keeps CLI11, which is
// slow to compile, in one file.

#ifndef FIRMLOG_COMMAND_COMMAND_H_
#define FIRMLOG_COMMAND_COMMAND_H_

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "command/arguments.h"
#include "command/globals.h"
#include "command/values.h"

namespace CLI {
class App;
}  // namespace CLI

namespace firmlog::cli {

enum class Occurs : uint8_t { kOnce, kAtMostOnce, kAtLeastOnce, kAnyNumber };

// The program, a group of commands or one command. It owns those below it, and
// each takes the global options.
class Command {
 public:
  // The program. `globals` must outlive it.
  Command(const std::string& description, const std::string& footer,
          Globals& globals);
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;

  Command& Add(const std::string& name, const std::string& description);

  // Makes `run` the command's action, and returns the options that it will get.
  template <typename Options>
  Options& Runs(absl::Status (*run)(const Globals&, const Options&)) {
    auto options = std::make_shared<Options>();
    action_ = [this, run, options] { return run(globals_, *options); };
    return *options;
  }

  void Runs(absl::Status (*run)(const Globals&)) {
    action_ = [this, run] { return run(globals_); };
  }

  void Argument(const std::string& name, const std::string& help, Setter set,
                Occurs occurs = Occurs::kOnce);
  // The argument LOG.
  void LogArgument(std::string& log);
  // The arguments LOG and QUEUE.
  void QueueArguments(std::string& log, std::string& queue);
  // If the command fails for want of this log, it says how to create it.
  void SuggestCreating(const std::string& log) { creatable_ = &log; }
  // `names` is like "-n,--lines".
  void Option(const std::string& names, const std::string& value_name,
              const std::string& help, Setter set,
              Occurs occurs = Occurs::kAtMostOnce);
  // The option --fence.
  void FenceOption(uint64_t& token);
  void Flag(const std::string& names, const std::string& help, bool& target);
  // The pair --NAME and --no-NAME.
  void Switch(const std::string& name, const std::string& help,
              std::optional<bool>& target);

  // On the program: runs the command that `arguments` name, or prints the help
  // or the version.
  absl::Status Run(std::span<char* const> arguments);

 private:
  // Of the whole program, since a global option may be given at any level.
  struct ValueOptions {
    OptionNames declared;
    std::map<std::string, std::string> given;
  };

  Command(std::shared_ptr<CLI::App> app, std::string path, Globals& globals,
          std::shared_ptr<ValueOptions> options);

  void AddGlobalOptions();
  // The deepest command that the parsed arguments named.
  Command& Chosen();
  absl::Status Act();
  absl::Status UsageError(std::string_view problem);

  const std::shared_ptr<CLI::App> app_;
  const std::string path_;  // Such as "firmlog cursor set".
  Globals& globals_;
  const std::shared_ptr<ValueOptions> options_;
  const std::string* creatable_ = nullptr;
  std::function<absl::Status()> action_;
  std::vector<std::unique_ptr<Command>> children_;
};

}  // namespace firmlog::cli

#endif  // FIRMLOG_COMMAND_COMMAND_H_
