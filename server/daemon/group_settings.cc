#include "server/daemon/group_settings.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "firmlog/names.h"
#include "firmlog/units.h"
#include "pmem/check.h"
#include "server/security/tls_store.h"

namespace firmlog::server {
namespace {

using cluster::Tls;

constexpr size_t kMaxGroupPemBytes = size_t{1} << 20;

// Every setting of this file goes through here.
cluster::Options& GroupOf(Settings& settings) {
  if (!settings.group) settings.group = {.peer_listen = "127.0.0.1:7422"};
  return *settings.group;
}

absl::Status SetGroup(const std::string& value, Settings& settings) {
  GroupOf(settings).group = value;
  return CheckGroupName(value);
}

absl::Status SetMember(const std::string& value, Settings& settings) {
  GroupOf(settings).protocol.self.name = value;
  return CheckMemberName(value);
}

absl::Status SetEtcd(const std::string& value, Settings& settings) {
  std::vector<std::string>& endpoints = GroupOf(settings).etcd_endpoints;
  endpoints.clear();
  settings.etcd_wants_tls = false;
  for (absl::string_view each : absl::StrSplit(value, ',')) {
    each = absl::StripPrefix(absl::StripAsciiWhitespace(each), "http://");
    settings.etcd_wants_tls |= absl::ConsumePrefix(&each, "https://");
    absl::ConsumeSuffix(&each, "/");
    FIRMLOG_RETURN_IF_ERROR(CheckReachable(endpoints.emplace_back(each)));
  }
  return absl::OkStatus();
}

absl::Status SetBootstrap(const std::string& value, Settings& settings) {
  FIRMLOG_ASSIGN_OR_RETURN(GroupOf(settings).protocol.bootstrap,
                           ParseSwitch(value));
  return absl::OkStatus();
}

absl::Status SetFounder(const std::string& value, Settings& settings) {
  GroupOf(settings);
  settings.founder = value;
  return CheckMemberName(value);
}

absl::Status SetPeerListen(const std::string& value, Settings& settings) {
  GroupOf(settings).peer_listen = value;
  return ParseHostPort(value).status();
}

absl::Status SetAdvertise(const std::string& value, Settings& settings) {
  GroupOf(settings).protocol.self.client_address = value;
  return CheckReachable(value);
}

absl::Status SetPeerAdvertise(const std::string& value, Settings& settings) {
  GroupOf(settings).protocol.self.peer_address = value;
  return CheckReachable(value);
}

absl::Status SetMinInSync(const std::string& value, Settings& settings) {
  uint32_t& count = GroupOf(settings).protocol.min_in_sync.emplace();
  if (absl::SimpleAtoi(value, &count) && count >= 1 &&
      count <= replication::kMaxMembers) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrFormat(
      "%s is not from 1 to %d", Quote(value), replication::kMaxMembers));
}

absl::Status SetFailoverTimeout(const std::string& value, Settings& settings) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto timeout, ParseDuration(value));
  if (timeout < std::chrono::milliseconds(100) ||
      timeout > std::chrono::minutes(1)) {
    return absl::InvalidArgumentError(Quote(value) +
                                      " is not from 100ms to 60s");
  }
  GroupOf(settings).protocol.timeout =
      std::chrono::floor<replication::Duration>(timeout);
  return absl::OkStatus();
}

template <Tls cluster::Options::* kTls, std::string Tls::* kPart>
absl::Status SetGroupPem(const std::string& path, Settings& settings) {
  std::string& text = GroupOf(settings).*kTls.*kPart;
  text.resize(kMaxGroupPemBytes + 1);
  std::ifstream file(path, std::ios::binary);
  if (file.is_open()) file.read(text.data(), std::ssize(text));
  if (!file.is_open() || file.bad()) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "cannot read %s: %s", Quote(path), std::strerror(errno)));
  }
  text.resize(file.gcount());
  const char* const label = kPart == &Tls::key ? "PRIVATE KEY" : "CERTIFICATE";
  if (text.size() > kMaxGroupPemBytes ||
      text.find(std::string(label) + "-----") == std::string::npos) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "%s is not a PEM file of at most 1MiB with a %s", Quote(path), label));
  }
  return absl::OkStatus();
}

constexpr auto kPeerTls = &cluster::Options::peer_tls;
constexpr auto kEtcdTls = &cluster::Options::etcd_tls;

constexpr auto kGroupSettings = std::to_array<Setting>({
    {"group", "NAME", SetGroup,
     "Replicate the store, as a member of this group."},
    {"member", "NAME", SetMember, "This daemon's name in the group."},
    {"etcd", "HOST:PORT,...", SetEtcd, "The etcd that coordinates the group."},
    {"bootstrap", "", SetBootstrap,
     "Found the group on this store, or a new one, unless it\n"
     "exists. One member or all may have it."},
    {"founder", "NAME", SetFounder,
     "The same for only the member of that name, where all have\n"
     "the same settings."},
    {"min-in-sync", "N", SetMinInSync,
     "For a new group: how many members must have a record\n"
     "before it is acknowledged. Default: a majority, and at\n"
     "least 2."},
    {"failover-timeout", "TIME", SetFailoverTimeout,
     "How long a leader may be silent. Default: 1s."},
    {"peer-listen", "HOST:PORT", SetPeerListen,
     "The TCP address for the other members.\n"
     "Default: 127.0.0.1:7422."},
    {"advertise", "HOST:PORT", SetAdvertise,
     "Where clients are sent when this member leads.\n"
     "Default: --listen."},
    {"peer-advertise", "HOST:PORT", SetPeerAdvertise,
     "Where the others reach it. Default: --peer-listen."},
    {"peer-tls-ca", "FILE", SetGroupPem<kPeerTls, &Tls::authority>,
     "Mutual TLS between members: the authority,"},
    {"peer-tls-cert", "FILE", SetGroupPem<kPeerTls, &Tls::certificate>,
     "this member's certificate,"},
    {"peer-tls-key", "FILE", SetGroupPem<kPeerTls, &Tls::key>, "and its key."},
    {"etcd-tls-ca", "FILE", SetGroupPem<kEtcdTls, &Tls::authority>,
     "TLS to etcd: its authority and, if it asks for them,"},
    {"etcd-tls-cert", "FILE", SetGroupPem<kEtcdTls, &Tls::certificate>,
     "this member's certificate"},
    {"etcd-tls-key", "FILE", SetGroupPem<kEtcdTls, &Tls::key>, "and its key."},
});

absl::Status CheckPeerExposure(const Settings& settings) {
  if (settings.group->peer_tls.on() || settings.security.insecure) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrFormat(
      "whoever can reach %s could copy or overwrite the store: give "
      "--peer-tls-ca, --peer-tls-cert and --peer-tls-key, or --insecure",
      settings.group->peer_listen));
}

// Or a bad file would only show in the handshakes.
absl::Status CheckGroupTls(const std::string& prefix, const Tls& tls) {
  if (!tls.on()) return absl::OkStatus();
  if (tls.key.empty()) {
    return security::CheckAuthorities({prefix + "ca", tls.authority});
  }
  return security::TlsStore().Set({prefix + "cert", tls.certificate},
                                  {prefix + "key", tls.key},
                                  {prefix + "ca", tls.authority});
}

const char* ProblemWith(const cluster::Options& group,
                        const Settings& settings) {
  if (group.group.empty()) return "the settings of a group need --group NAME";
  if (group.protocol.self.name.empty()) return "--group needs --member NAME";
  if (group.etcd_endpoints.empty()) return "--group needs --etcd HOST:PORT";
  if (group.protocol.bootstrap && !settings.founder.empty())
    return "give --bootstrap or --founder, and not both";
  if (!settings.listen) return "--group needs --listen, to send clients to";
  if (IsWildcard(settings.listen->host) &&
      group.protocol.self.client_address.empty()) {
    return "in a group, --listen on every address needs --advertise HOST:PORT";
  }
  const Tls& peer = group.peer_tls;
  if (peer.on() == peer.certificate.empty() || peer.on() == peer.key.empty()) {
    return "--peer-tls-ca, --peer-tls-cert and --peer-tls-key go together";
  }
  const Tls& etcd = group.etcd_tls;
  if (etcd.certificate.empty() != etcd.key.empty()) {
    return "--etcd-tls-cert and --etcd-tls-key go together";
  }
  if (!etcd.on() && (settings.etcd_wants_tls || !etcd.key.empty())) {
    return "TLS to etcd needs --etcd-tls-ca";
  }
  return nullptr;
}

// `prefix` is that of the flags.
absl::StatusOr<std::string> AddressToAdvertise(
    const char* prefix, const HostPort& listen,
    const std::vector<TcpListener>& listeners) {
  const std::string& bound = listeners.front().address;
  // A name is kept, as a certificate may be for it.
  std::string address = listen.host.find(':') == std::string::npos
                            ? listen.host + bound.substr(bound.rfind(':'))
                            : bound;
  if (CheckReachable(address).ok()) return address;
  return absl::InvalidArgumentError(
      absl::StrFormat("in a group, --%slisten %s needs --%sadvertise HOST:PORT",
                      prefix, bound, prefix));
}

}  // namespace

std::span<const Setting> GroupSettings() { return kGroupSettings; }

absl::Status SettleGroupSettings(Settings& settings) {
  if (!settings.group) return absl::OkStatus();
  cluster::Options& group = *settings.group;
  if (const char* const problem = ProblemWith(group, settings)) {
    return absl::InvalidArgumentError(problem);
  }
  group.protocol.bootstrap |= settings.founder == group.protocol.self.name;
  FIRMLOG_RETURN_IF_ERROR(CheckGroupTls("--peer-tls-", group.peer_tls));
  FIRMLOG_RETURN_IF_ERROR(CheckGroupTls("--etcd-tls-", group.etcd_tls));
  FIRMLOG_ASSIGN_OR_RETURN(const HostPort peers,
                           ParseHostPort(group.peer_listen));
  if (IsWildcard(peers.host) && group.protocol.self.peer_address.empty()) {
    return absl::InvalidArgumentError("--peer-listen " + group.peer_listen +
                                      " needs --peer-advertise HOST:PORT");
  }
  return IsBeyondLoopback(peers) ? CheckPeerExposure(settings)
                                 : absl::OkStatus();
}

absl::StatusOr<cluster::Options> ResolveGroupOptions(
    const Settings& settings, const std::vector<TcpListener>& client_listeners,
    const std::vector<TcpListener>& kafka_listeners,
    const std::vector<TcpListener>& peer_listeners) {
  FIRMLOG_CHECK(settings.group && settings.listen);
  cluster::Options group = *settings.group;
  replication::Member& self = group.protocol.self;
  if (self.client_address.empty()) {
    FIRMLOG_ASSIGN_OR_RETURN(
        self.client_address,
        AddressToAdvertise("", *settings.listen, client_listeners));
  }
  if (settings.kafka_listen) self.kafka_address = settings.kafka_advertise;
  if (settings.kafka_listen && self.kafka_address.empty()) {
    FIRMLOG_ASSIGN_OR_RETURN(
        self.kafka_address,
        AddressToAdvertise("kafka-", *settings.kafka_listen, kafka_listeners));
  }
  const std::string& for_peers = peer_listeners.front().address;
  group.peer_listen.resize(group.peer_listen.rfind(':'));
  group.peer_listen += for_peers.substr(for_peers.rfind(':'));
  if (self.peer_address.empty()) self.peer_address = group.peer_listen;
  // A name may resolve differently now from when the settings were checked.
  if (!std::ranges::all_of(peer_listeners, &TcpListener::loopback)) {
    FIRMLOG_RETURN_IF_ERROR(CheckPeerExposure(settings));
    if (!group.peer_tls.on()) {
      spdlog::warn("whoever can reach {} could copy or overwrite the store",
                   group.peer_listen);
    }
  }
  return group;
}

}  // namespace firmlog::server
