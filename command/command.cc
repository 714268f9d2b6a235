#include "command/command.h"

#include <algorithm>
#include <utility>

#include "CLI/App.hpp"
#include "CLI/Config.hpp"
#include "CLI/Formatter.hpp"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "command/output.h"
#include "firmlog/names.h"

namespace firmlog::cli {
namespace {

// CLI11 gives some values a meaning: it splits "[1,2]", ends a command at "++"
// or "--", and takes the next argument for the value of "--key=". A prefix that
// no argument can contain makes them plain text.
constexpr char kLiteralMark = '\0';

// In the reverse order that CLI11 wants.
std::vector<std::string> MarkLiterals(std::span<char* const> arguments) {
  std::vector<std::string> marked;
  bool options_ended = false;
  for (std::string argument : arguments) {
    const size_t equals = argument.find('=');
    if (options_ended || argument.starts_with('[') || argument == "++") {
      argument.insert(0, 1, kLiteralMark);
    } else if (argument == "--") {
      options_ended = true;
      continue;
    } else if (argument.starts_with("--") && equals == argument.size() - 1) {
      argument.push_back(kLiteralMark);
    }
    marked.push_back(std::move(argument));
  }
  std::ranges::reverse(marked);
  return marked;
}

std::string_view Unmarked(std::string_view value) {
  return value.substr(value.starts_with(kLiteralMark) ? 1 : 0);
}

CLI::Option* AddValue(CLI::App& app, const std::string& names,
                      const std::string& help, Setter set, Occurs occurs) {
  const CLI::callback_t store =
      [names, set = std::move(set)](const CLI::results_t& values) {
        for (const std::string& value : values) {
          const absl::Status status = set(Unmarked(value));
          if (!status.ok()) {
            throw CLI::ValidationError(
                names, std::string(status.message()) + NoteOnLookalikes(value));
          }
        }
        return true;
      };
  return app.add_option(names, store, help)
      ->required(occurs == Occurs::kOnce || occurs == Occurs::kAtLeastOnce)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

}  // namespace

Command::Command(const std::string& description, const std::string& footer,
                 Globals& globals)
    : Command(std::make_shared<CLI::App>(description, kProgramName),
              kProgramName, globals, std::make_shared<ValueOptions>()) {
  app_->footer(footer);
}

Command::Command(std::shared_ptr<CLI::App> app, std::string path,
                 Globals& globals, std::shared_ptr<ValueOptions> options)
    : app_(std::move(app)),
      path_(std::move(path)),
      globals_(globals),
      options_(std::move(options)) {
  // Run() words these complaints itself.
  app_->allow_extras()->require_subcommand(0, 1);
  app_->group("Commands");
  app_->get_formatter()->label("SUBCOMMAND", "COMMAND");
  app_->get_formatter()->label("Positionals", "Arguments");
}

Command& Command::Add(const std::string& name, const std::string& description) {
  auto app = std::make_shared<CLI::App>(description, name);
  app_->add_subcommand(app);
  return *children_.emplace_back(
      new Command(std::move(app), path_ + " " + name, globals_, options_));
}

void Command::Argument(const std::string& name, const std::string& help,
                       Setter set, Occurs occurs) {
  CLI::Option* argument = AddValue(*app_, name, help, std::move(set), occurs);
  if (occurs == Occurs::kAtLeastOnce || occurs == Occurs::kAnyNumber) {
    argument->expected(1, -1)->allow_extra_args();
  }
}

void Command::LogArgument(std::string& log) {
  Argument("LOG", "The log's name", Checked(log, CheckLogName));
}

void Command::QueueArguments(std::string& log, std::string& queue) {
  LogArgument(log);
  Argument("QUEUE", "The queue's name", Checked(queue, CheckQueueName));
}

void Command::Option(const std::string& names, const std::string& value_name,
                     const std::string& help, Setter set, Occurs occurs) {
  for (const absl::string_view name : absl::StrSplit(names, ',')) {
    options_->declared.emplace(name);
  }
  if (occurs != Occurs::kAnyNumber) {
    set = [this, names, once = std::move(set)](std::string_view text) {
      const auto [first, is_new] = options_->given.try_emplace(names, text);
      if (is_new) return once(text);
      return first->second == text
                 ? absl::OkStatus()
                 : BadUsage("it is given twice, with different values");
    };
  }
  AddValue(*app_, names, help, std::move(set), occurs)->type_name(value_name);
}

void Command::FenceOption(uint64_t& token) {
  Option("--fence", "TOKEN", "The log's fence token, if it was ever fenced",
         Into(token, ParseNumber));
}

void Command::Flag(const std::string& names, const std::string& help,
                   bool& target) {
  app_->add_flag_callback(names, [&target] { target = true; }, help);
}

void Command::Switch(const std::string& name, const std::string& help,
                     std::optional<bool>& target) {
  CLI::Option* on =
      app_->add_flag_callback("--" + name, [&target] { target = true; }, help);
  CLI::Option* off = app_->add_flag_callback(
      "--no-" + name, [&target] { target = false; }, "Turn that off");
  // Either would take "=false" as a reason to do nothing.
  on->disable_flag_override()->excludes(off->disable_flag_override());
}

void Command::AddGlobalOptions() {
  const std::string group = "Global options";
  app_->option_defaults()->group(group);
  Option("--server", "ADDRESS",
         "HOST:PORT, unix:PATH or ring:PATH (default: $FIRMLOG_SERVER, else "
         "127.0.0.1:7420)",
         Checked(globals_.server, CheckNotEmpty));
  Option("--timeout", "DURATION",
         "How long a request may take, retries included (default: 10s); if "
         "given, also how long to wait for a daemon to come up",
         [this](std::string_view text) {
           globals_.timeout_given = true;
           return Into(globals_.timeout, ParsePositiveWait)(text);
         });
  Flag("--tls", "Use TLS for HOST:PORT; the next four imply it", globals_.tls);
  Option(
      "--tls-ca", "FILE",
      "The authorities to trust (default: $FIRMLOG_TLS_CA, else the system's)",
      Checked(globals_.tls_files.ca_file, CheckPath));
  Option("--tls-cert", "FILE",
         "A client certificate (default: $FIRMLOG_TLS_CERT)",
         Checked(globals_.tls_files.cert_file, CheckPath));
  Option("--tls-key", "FILE", "Its key (default: $FIRMLOG_TLS_KEY)",
         Checked(globals_.tls_files.key_file, CheckPath));
  Option("--tls-name", "NAME",
         "The name in the daemon's certificate (default: HOST)",
         Checked(globals_.tls_files.server_name, CheckNotEmpty));
  Option("--token-file", "FILE",
         "Holds a bearer token (default: the token in $FIRMLOG_TOKEN)",
         [this](std::string_view path) {
           globals_.token_file = path;
           return Into(globals_.token, ReadToken)(path);
         });
  Flag("--json", "Print results as JSON, one object per line", globals_.json);
  app_->set_version_flag("--version",
                         std::string(kProgramName) + " " FIRMLOG_VERSION,
                         "Print the version");
  app_->set_help_flag();
  app_->set_help_flag("-h,--help", "Print this help");
  for (const auto& child : children_) child->AddGlobalOptions();
}

Command& Command::Chosen() {
  for (const auto& child : children_) {
    if (child->app_->parsed()) return child->Chosen();
  }
  return *this;
}

absl::Status Command::Act() {
  absl::Status status = action_();
  if (creatable_ == nullptr || creatable_->empty()) return status;
  return WithWayToCreate(status, globals_, *creatable_);
}

absl::Status Command::UsageError(std::string_view problem) {
  return BadUsage(absl::StrFormat("%s\nSee '%s --help'.", problem, path_));
}

absl::Status Command::Run(std::span<char* const> arguments) {
  AddGlobalOptions();
  std::string problem;
  try {
    app_->parse(MarkLiterals(arguments));
  } catch (const CLI::CallForHelp&) {
    const std::string& path = Chosen().path_;
    const size_t space = path.rfind(' ');
    return Print(Chosen().app_->help(
        space == std::string::npos ? "" : path.substr(0, space)));
  } catch (const CLI::CallForVersion& version) {
    return Print(std::string(version.what()) + "\n");
  } catch (const CLI::ParseError& error) {
    problem = error.what();
  }
  Command& command = Chosen();
  // A mistyped word is the likely cause of any other problem.
  if (const auto extras = app_->remaining(true); !extras.empty()) {
    const char* kind = command.action_ ? "unexpected argument" : "no command";
    if (extras[0].starts_with('-')) kind = "no option";
    problem = absl::StrFormat("%s %s%s", kind, Quote(Unmarked(extras[0])),
                              NoteOnLookalikes(extras[0]));
  }
  if (const absl::Status slip = CheckArguments(arguments, options_->declared);
      !slip.ok()) {
    problem = std::string(slip.message());
  }
  if (problem.empty() && !command.action_) problem = "a command is required";
  return problem.empty() ? command.Act() : command.UsageError(problem);
}

}  // namespace firmlog::cli
