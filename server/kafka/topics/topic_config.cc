#include "server/kafka/topics/topic_config.h"

#include <algorithm>
#include <array>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "firmlog/names.h"
#include "pmem/check.h"

namespace firmlog::kafka {
namespace {

constexpr char kPolicy[] = "cleanup.policy";
constexpr char kMaxAge[] = "retention.ms";
constexpr char kMaxSize[] = "retention.bytes";
constexpr char kMaxBatch[] = "max.message.bytes";
constexpr char kMinInSync[] = "min.insync.replicas";
constexpr int64_t kMillisPerSecond = 1000;

struct Rule {
  const char* name;
  ConfigType type;
  const char* initial;
  // For a number. Any other setting but the policy takes only `initial`.
  int64_t least = 0;
  int64_t most = INT64_MAX;
};

// Most only allow Kafka to do what firmlog never does, or ask for what it
// always does.
constexpr auto kRules = std::to_array<Rule>({
    {kPolicy, ConfigType::kList, "delete"},
    {"compression.type", ConfigType::kString, "producer"},
    {"flush.messages", ConfigType::kLong, "1", 1},
    {"flush.ms", ConfigType::kLong, "0"},
    {kMaxBatch, ConfigType::kInt, "1048588", 0, 1'048'588},
    {"message.timestamp.type", ConfigType::kString, "CreateTime"},
    {"min.compaction.lag.ms", ConfigType::kLong, "0"},
    {kMinInSync, ConfigType::kInt, "1", 1},
    {kMaxSize, ConfigType::kLong, "-1", -1},
    {kMaxAge, ConfigType::kLong, "-1", -1},
    {"segment.bytes", ConfigType::kInt, "67108864", 1, INT32_MAX},
    {"segment.ms", ConfigType::kLong, "604800000", 1},
    {"unclean.leader.election.enable", ConfigType::kBoolean, "false"},
});

const Rule* RuleOf(std::string_view name) {
  const auto* const rule = std::ranges::find(
      kRules, name,
      [](const Rule& each) { return std::string_view(each.name); });
  return rule == kRules.end() ? nullptr : rule;
}

absl::Status Unsupported(const std::string& name) {
  const bool erases = name == "max.compaction.lag.ms" ||
                      name == "delete.retention.ms" ||
                      name == "min.cleanable.dirty.ratio";
  return Fail(Error::kInvalidConfig,
              erases ? name +
                           " promises that compaction erases records, and "
                           "firmlog keeps them all"
                     : "firmlog has no topic setting " + Quote(name));
}

std::set<std::string> WordsOf(const std::string& list) {
  std::set<std::string> words;
  for (const absl::string_view word :
       absl::StrSplit(list, ',', absl::SkipWhitespace())) {
    words.emplace(absl::StripAsciiWhitespace(word));
  }
  return words;
}

// The value in its one spelling.
absl::StatusOr<std::string> Normalized(const Rule& rule,
                                       const std::string& value, int64_t most) {
  std::string allowed = rule.initial;
  if (rule.type == ConfigType::kList) {
    const std::set<std::string> words = WordsOf(value);
    if (!words.empty() &&
        words.size() == words.count("compact") + words.count("delete")) {
      return absl::StrJoin(words, ",");
    }
    allowed = "delete, compact or both";
  } else if (rule.type == ConfigType::kInt || rule.type == ConfigType::kLong) {
    if (int64_t number = 0; absl::SimpleAtoi(value, &number) &&
                            number >= rule.least && number <= most) {
      return std::to_string(number);
    }
    allowed = absl::StrFormat("a number from %d to %d", rule.least, most);
  } else if (absl::StripAsciiWhitespace(value) == allowed) {
    return allowed;
  }
  return Fail(Error::kInvalidConfig,
              absl::StrFormat("%s cannot be %s here, but only %s", rule.name,
                              Quote(value), allowed));
}

}  // namespace

std::string_view TopicInNote(std::string_view note) {
  return note.substr(0, note.find('\n'));
}

TopicConfig::TopicConfig(const engine::ListedLog& log) {
  for (const absl::string_view line : absl::StrSplit(log.note, '\n')) {
    const std::pair<std::string, std::string> setting =
        absl::StrSplit(line, '=');
    if (!setting.second.empty() && RuleOf(setting.first) != nullptr)
      given_.insert(setting);
  }
  // The log's settings may have been changed through the API.
  const auto follow = [this](const char* name, uint64_t limit, int64_t unit) {
    if (limit == LimitOf(name, unit) || (limit == 0 && !deletes())) return;
    given_.erase(name);
    if (limit != 0)
      given_[name] =
          std::to_string(std::min<uint64_t>(limit, INT64_MAX / unit) * unit);
  };
  const LogSettings& settings = log.info.settings;
  follow(kMaxAge, settings.max_age_seconds, kMillisPerSecond);
  follow(kMaxSize,
         settings.when_full == WhenFull::kRefuse ? 0 : settings.max_bytes, 1);
}

absl::Status TopicConfig::Change(const ConfigChange& change, uint32_t copies) {
  using enum ConfigChange::Operation;
  if (change.operation == kDelete) {
    given_.erase(change.name);
    return absl::OkStatus();
  }
  const Rule* const rule = RuleOf(change.name);
  if (rule == nullptr) return Unsupported(change.name);
  std::string value = change.value.value_or("");
  if (change.operation != kSet) {
    if (rule->type != ConfigType::kList ||
        (change.operation != kAppend && change.operation != kSubtract)) {
      return Fail(Error::kInvalidConfig,
                  change.name + " cannot be changed in that way");
    }
    std::set<std::string> words = WordsOf(ValueOf(change.name));
    for (const std::string& word : WordsOf(value)) {
      words.insert(word);
      if (change.operation == kSubtract) words.erase(word);
    }
    value = absl::StrJoin(words, ",");
  }
  FIRMLOG_ASSIGN_OR_RETURN(
      value, Normalized(*rule, value,
                        change.name == kMinInSync ? copies : rule->most));
  given_[change.name] = value;
  return absl::OkStatus();
}

bool TopicConfig::compacts() const { return ValueOf(kPolicy) != "delete"; }

bool TopicConfig::deletes() const { return ValueOf(kPolicy) != "compact"; }

size_t TopicConfig::max_batch_bytes() const {
  return given_.contains(kMaxBatch) ? NumberOf(kMaxBatch) : SIZE_MAX;
}

std::vector<Config> TopicConfig::Describe() const {
  std::vector<Config> configs;
  configs.reserve(kRules.size());
  for (const Rule& rule : kRules) {
    configs.push_back({.name = rule.name,
                       .value = ValueOf(rule.name),
                       .source = given_.contains(rule.name)
                                     ? ConfigSource::kTopic
                                     : ConfigSource::kDefault,
                       .type = rule.type});
  }
  return configs;
}

LogSettings TopicConfig::AppliedTo(LogSettings settings) const {
  settings.max_age_seconds = deletes() ? LimitOf(kMaxAge, kMillisPerSecond) : 0;
  // A quota is not retention, and stays unless that replaces it.
  if (const uint64_t size = deletes() ? LimitOf(kMaxSize, 1) : 0;
      size != 0 || settings.when_full != WhenFull::kRefuse) {
    settings.max_bytes = size;
    settings.when_full = WhenFull::kDropOldest;
  }
  return settings;
}

std::string TopicConfig::NoteFor(std::string_view topic) const {
  return absl::StrCat(std::string(topic), "\n",
                      absl::StrJoin(given_, "\n", absl::PairFormatter("=")));
}

std::string TopicConfig::ValueOf(const std::string& name) const {
  const auto given = given_.find(name);
  return given == given_.end() ? RuleOf(name)->initial : given->second;
}

int64_t TopicConfig::NumberOf(const std::string& name) const {
  int64_t number = 0;
  return absl::SimpleAtoi(ValueOf(name), &number) ? number : -1;
}

uint64_t TopicConfig::LimitOf(const std::string& name, int64_t unit) const {
  const int64_t number = NumberOf(name);
  return number < 0 ? 0 : std::max<int64_t>(number - 1, 0) / unit + 1;
}

}  // namespace firmlog::kafka
