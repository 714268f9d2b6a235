// The settings of topics, and the few of a broker that tools look for.

#include <algorithm>
#include <string>
#include <utility>

#include "pmem/check.h"
#include "server/kafka/calls/calls.h"

namespace firmlog::kafka {
namespace {

absl::Status NotATopic() {
  return Fail(Error::kInvalidRequest,
              "only a topic's settings can be changed: the daemon's are in its "
              "own configuration");
}

std::vector<Config> BrokerConfigs(const Commons& commons) {
  const Roster roster = commons.roster();
  const auto number = [](const char* name, int64_t value) {
    return Config{name, std::to_string(value), true,
                  ConfigSource::kStaticBroker, ConfigType::kInt};
  };
  return {{"auto.create.topics.enable",
           commons.auto_partitions != 0 ? "true" : "false", true,
           ConfigSource::kStaticBroker, ConfigType::kBoolean},
          number("default.replication.factor", roster.members),
          number("min.insync.replicas", roster.min_in_sync),
          number("num.partitions", std::max(commons.auto_partitions, 1))};
}

absl::StatusOr<std::vector<Config>> ConfigsOf(
    Exchange& exchange, const absl::StatusOr<Topics>& topics,
    const DescribeConfigs::Resource& resource) {
  if (resource.type == ResourceType::kTopic) {
    if (!topics.ok())
      return Fail(Error::kRequestTimedOut,
                  std::string(topics.status().message()));
    FIRMLOG_RETURN_IF_ERROR(
        FindLog(exchange, topics, resource.name, 0, security::kAnyRight)
            .status());
    return topics->at(resource.name)->config.Describe();
  }
  if (!exchange.caller().CheckKnown().ok())
    return Fail(Error::kClusterAuthorizationFailed,
                "this caller has no rights");
  if (resource.type != ResourceType::kBroker)
    return Fail(Error::kInvalidRequest,
                "only topics and brokers have settings here");
  return resource.name.empty() ? std::vector<Config>()
                               : BrokerConfigs(exchange.commons());
}

template <typename Call>
typename Call::Response Alter(Exchange& exchange,
                              const typename Call::Request& request,
                              bool starts_afresh) {
  Commons& commons = exchange.commons();
  typename Call::Response response;
  for (const typename Call::Resource& resource : request.resources) {
    const auto change = [&](TopicConfig& config) {
      const uint32_t copies = commons.roster().min_in_sync;
      if (starts_afresh) config = {};
      for (const ConfigChange& each : resource.changes)
        FIRMLOG_RETURN_IF_ERROR(config.Change(each, copies));
      return absl::OkStatus();
    };
    const absl::Status status =
        resource.type == ResourceType::kTopic
            ? commons.admin.Reconfigure(
                  {exchange.caller(), resource.name, request.only_validates},
                  change)
            : NotATopic();
    // Clients send this call to any member, and again after a closed
    // connection.
    if (absl::IsUnavailable(status)) exchange.WithholdResponse();
    response.results.push_back(
        {{CodeOf(status, Role::kController), MessageOf(status), resource.type,
          resource.name}});
  }
  return response;
}

}  // namespace

DescribeConfigs::Response Serve(Exchange& exchange,
                                DescribeConfigs::Request& request) {
  Commons& commons = exchange.commons();
  DropRepeats(request.resources, [](const auto& resource) {
    return std::pair(resource.type, resource.name);
  });
  const absl::StatusOr<Topics> topics = commons.directory.Load(
      NamesOf(request.resources),
      {.caller = exchange.caller(), .allow_stale = !commons.roster().term});
  DescribeConfigs::Response response;
  for (const DescribeConfigs::Resource& resource : request.resources) {
    const auto configs = ConfigsOf(exchange, topics, resource);
    response.results.push_back(
        {{CodeOf(configs.status()), MessageOf(configs.status()), resource.type,
          resource.name}});
    for (const Config& config : configs.value_or(std::vector<Config>())) {
      if (!resource.keys.empty() &&
          std::ranges::count(resource.keys, config.name) == 0)
        continue;
      auto& listed = response.results.back().configs.emplace_back(
          DescribeConfigs::ListedConfig{config});
      if (request.wants_synonyms) listed.synonyms.push_back({config});
    }
  }
  return response;
}

AlterConfigs::Response Serve(Exchange& exchange,
                             AlterConfigs::Request& request) {
  return Alter<AlterConfigs>(exchange, request, /*starts_afresh=*/true);
}

IncrementalAlterConfigs::Response Serve(
    Exchange& exchange, IncrementalAlterConfigs::Request& request) {
  return Alter<IncrementalAlterConfigs>(exchange, request,
                                        /*starts_afresh=*/false);
}

}  // namespace firmlog::kafka
