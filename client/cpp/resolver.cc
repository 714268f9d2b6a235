#include "client/cpp/resolver.h"

#include <netdb.h>

#include <array>
#include <memory>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace firmlog::client {
namespace {

// A name's further addresses are left out.
constexpr size_t kMaxTargets = 16;
// An answer that nobody came back for is out of date by then.
constexpr Duration kLookupLifetime = std::chrono::minutes(2);

Resolver::Targets FindTargets(const std::string& address, int flags) {
  const size_t colon = address.rfind(':');
  const std::string host = address.starts_with('[')
                               ? address.substr(1, colon - 2)
                               : address.substr(0, colon);
  const std::string port = address.substr(colon + 1);
  const addrinfo hints{.ai_flags = flags, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  int error = getaddrinfo(host.c_str(), nullptr, &hints, &found);
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found,
                                                             freeaddrinfo);
  std::vector<std::string> targets;
  for (; found != nullptr && targets.size() < kMaxTargets;
       found = found->ai_next) {
    std::array<char, NI_MAXHOST> number{};
    error = getnameinfo(found->ai_addr, found->ai_addrlen, number.data(),
                        number.size(), nullptr, 0, NI_NUMERICHOST);
    if (error != 0) continue;
    const std::string text = absl::StrReplaceAll(number.data(), {{"%", "%25"}});
    targets.push_back(found->ai_family == AF_INET6
                          ? absl::StrCat("ipv6:[", text, "]:", port)
                          : absl::StrCat("ipv4:", text, ":", port));
  }
  if (!targets.empty()) return targets;
  return absl::UnavailableError(
      absl::StrCat("cannot look up its name: ", gai_strerror(error)));
}

}  // namespace

std::shared_future<Resolver::Targets> Resolver::Lookup(
    const std::string& address) {
  std::promise<Targets> answer;
  if (Targets literal = FindTargets(address, AI_NUMERICHOST); literal.ok()) {
    answer.set_value(std::move(literal));
    return answer.get_future();
  }
  const Time now = Clock::now();
  const std::lock_guard lock(mutex_);
  std::erase_if(lookups_, [now](const auto& entry) {
    return now - entry.second.started > kLookupLifetime;
  });
  const auto [kept, is_new] =
      lookups_.try_emplace(address, Kept{answer.get_future(), now});
  if (is_new) {
    // Nothing can cancel getaddrinfo(), so nobody waits for the thread.
    std::thread([address, answer = std::move(answer)]() mutable {
      answer.set_value(FindTargets(address, 0));
    }).detach();
  }
  return kept->second.targets;
}

void Resolver::Forget(const std::string& address) {
  const std::lock_guard lock(mutex_);
  lookups_.erase(address);
}

bool Resolver::idle() const {
  const std::lock_guard lock(mutex_);
  return lookups_.empty();
}

}  // namespace firmlog::client
