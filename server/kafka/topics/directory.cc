#include "server/kafka/topics/directory.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "absl/strings/str_format.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "server/kafka/topics/names.h"

namespace firmlog::kafka {
namespace {

using engine::ListedLog;

// It bounds both the memory of deleted topics, and how long a setting that
// another leader has changed goes unnoticed.
constexpr std::chrono::seconds kRecallLimit{30};

// A topic's logs, by index. The first partition may have two candidates.
using Logs = std::map<int32_t, std::vector<ListedLog>>;

void File(ListedLog log, std::map<std::string, Logs>& by_topic) {
  const std::string& name = log.info.name;
  std::string topic(TopicInNote(log.note));
  if (topic.empty()) topic = name.substr(0, name.find(':'));
  const std::optional<int32_t> index = IndexIn(name);
  if (CheckTopicName(topic).ok() &&
      name == (index ? NumberedLogOf(topic, *index) : PlainLogOf(topic))) {
    by_topic[topic][index.value_or(0)].push_back(std::move(log));
  }
}

// To `count` partitions, with its strays and gaps.
void Extend(Topic& topic, int32_t count) {
  const size_t first = topic.partitions.size();
  topic.partitions.resize(count);
  for (size_t index = first; index < topic.partitions.size(); ++index) {
    topic.partitions[index].info.name =
        NumberedLogOf(topic.name, static_cast<int32_t>(index));
  }
  for (ListedLog& stray : std::exchange(topic.strays, {})) {
    const int32_t index = IndexIn(stray.info.name).value_or(0);
    topic.partitions[index] = std::move(stray);
  }
}

std::shared_ptr<const Topic> TopicOfLogs(const std::string& name, Logs logs) {
  auto topic = std::make_shared<Topic>(Topic{.name = name});
  for (auto& [index, candidates] : logs) {
    // The older, so that a new log cannot take a partition's place.
    ListedLog& log =
        *std::ranges::min_element(candidates, {}, [](const ListedLog& each) {
          return std::pair(each.info.created_unix_nanos, each.info.id);
        });
    // Records stay in sight, and keys in their partitions, past a deleted log.
    const bool is_in_use = !log.note.empty() && log.info.next_lsn != 1;
    if (index == std::ssize(topic->partitions) ||
        (is_in_use && !topic->partitions.empty())) {
      Extend(*topic, index);
      topic->partitions.push_back(std::move(log));
    } else {
      topic->strays.push_back(std::move(log));
    }
  }
  if (!topic->partitions.empty())
    topic->config = TopicConfig(topic->partitions[0]);
  return topic;
}

absl::Status Missing(const Topic& topic, int32_t index,
                     security::Caller& caller) {
  FIRMLOG_RETURN_IF_ERROR(CheckTopicName(topic.name));
  if (!topic.IsVisibleTo(caller))
    return caller.Deny("use the topic " + Quote(topic.name));
  return Fail(
      Error::kUnknownTopicOrPartition,
      topic.partitions.empty()
          ? absl::StrFormat("topic %s does not exist", Quote(topic.name))
          : absl::StrFormat("topic %s has no partition %d", Quote(topic.name),
                            index));
}

}  // namespace

bool Topic::IsVisibleTo(security::Caller& caller) const {
  const auto may_use = [&caller](std::string_view log) {
    return caller.May(security::kAnyRight, log);
  };
  return std::ranges::any_of(
             partitions,
             [&](const ListedLog& log) { return may_use(log.info.name); }) ||
         may_use(PlainLogOf(name)) || may_use(NumberedLogOf(name, 0));
}

absl::Status Topic::CheckAll(security::Caller& caller,
                             security::Rights rights) const {
  if (partitions.empty()) return Missing(*this, 0, caller);
  for (const ListedLog& log : partitions)
    FIRMLOG_RETURN_IF_ERROR(caller.Check(rights, log.info.name));
  return absl::OkStatus();
}

absl::StatusOr<const ListedLog*> Topic::Find(int32_t index,
                                             security::Caller& caller,
                                             security::Rights rights) const {
  if (index < 0 || index >= std::ssize(partitions) ||
      !Exists(partitions[index]))
    return Missing(*this, index, caller);
  FIRMLOG_RETURN_IF_ERROR(caller.Check(rights, partitions[index].info.name));
  return &partitions[index];
}

absl::StatusOr<Topics> Directory::Load(std::span<const std::string> names,
                                       const Query& query) {
  std::vector<engine::Listing::Range> ranges;
  for (const std::string& name : std::set(names.begin(), names.end())) {
    if (!CheckTopicName(name).ok()) continue;
    const std::string plain = PlainLogOf(name);
    const std::string stem = StemOf(name);
    ranges.push_back({plain, plain + '\0'});
    ranges.push_back({stem + ":0", stem + ':' + static_cast<char>('9' + 1)});
  }
  return Assemble(std::move(ranges), query, names);
}

absl::StatusOr<Topics> Directory::LoadAll(const Query& query) {
  FIRMLOG_ASSIGN_OR_RETURN(
      Topics topics, Assemble({engine::Listing::Everything()}, query, {}));
  std::erase_if(topics, [](const auto& entry) {
    return entry.second->partitions.empty();
  });
  return topics;
}

absl::StatusOr<Topics> Directory::Assemble(
    std::vector<engine::Listing::Range> ranges, const Query& query,
    std::span<const std::string> names) {
  std::unique_lock lock(mutex_);
  const uint64_t forgettings = forgettings_;
  lock.unlock();
  std::map<std::string, Logs> by_topic;
  for (const std::string& name : names) by_topic[name];
  const bool is_known = query.caller.IsKnown();
  if (!is_known) ranges.clear();
  FIRMLOG_RETURN_IF_ERROR(engine_.List(
      {std::move(ranges), query.cursor, query.allow_stale}, [&](ListedLog log) {
        if (query.reduce) query.reduce(log);
        File(std::move(log), by_topic);
      }));
  Topics topics;
  for (auto& [name, logs] : by_topic)
    topics.emplace(name, TopicOfLogs(name, std::move(logs)));
  if (is_known && !query.cursor && !query.allow_stale)
    Remember(topics, forgettings);
  return topics;
}

void Directory::Remember(const Topics& topics, uint64_t forgettings) {
  const std::lock_guard lock(mutex_);
  // Or else they may be from before a change.
  if (forgettings != forgettings_) return;
  if (const Clock::time_point now = Clock::now(); now >= recent_until_) {
    recent_.clear();
    recent_until_ = now + kRecallLimit;
  }
  for (const auto& [name, topic] : topics) {
    recent_.erase(name);
    if (!topic->partitions.empty()) recent_.emplace(name, topic);
  }
}

std::shared_ptr<const Topic> Directory::Recall(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const auto found = recent_.find(name);
  return found == recent_.end() || Clock::now() >= recent_until_
             ? nullptr
             : found->second;
}

void Directory::Forget(std::string_view name) {
  const std::lock_guard lock(mutex_);
  recent_.erase(std::string(name));
  ++forgettings_;
}

}  // namespace firmlog::kafka
