// Lets s3_client.py call the S3 client.
//
// A line of input is a call's name and its arguments. A line of output is a
// status's code and message, and the results. All but the first word are hex.

#include <chrono>
#include <future>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "pmem/check.h"
#include "server/s3/client.h"
#include "server/s3/s3.h"

namespace firmlog::s3 {
namespace {

using Words = std::vector<std::string>;

absl::StatusOr<Words> AsWords(const absl::Status& status) {
  FIRMLOG_RETURN_IF_ERROR(status);
  return Words();
}

absl::StatusOr<Words> AsWords(const absl::StatusOr<std::string>& result) {
  FIRMLOG_RETURN_IF_ERROR(result.status());
  return Words{*result};
}

class S3Driver {
 public:
  absl::StatusOr<Words> Run(const std::string& call, const Words& words) {
    if (call == "tier_url") return AsWords(ParseTierUrl(words[0]));
    if (call == "endpoint") return AsWords(ParseEndpoint(words[0]));
    if (call == "endpoint_variable") {
      return Words{EndpointFromEnvironment().value_or("none")};
    }
    if (call == "url") {
      FIRMLOG_ASSIGN_OR_RETURN(const Location location, Locate(words[2]));
      return Words{RequestUrl(words[0], words[1], location, {})};
    }
    if (call == "connect") {
      FIRMLOG_ASSIGN_OR_RETURN(store_, Connect(words[0]));
      return Words();
    }
    if (call == "connect_with") {
      const Patience patience{
          .stall = std::chrono::seconds(std::stoi(words[1])),
          .first_pause = std::chrono::milliseconds(std::stoi(words[2])),
          .retry_window = std::chrono::hours(1)};
      FIRMLOG_ASSIGN_OR_RETURN(store_, NewClient(words[0], patience));
      return Words();
    }
    if (call == "start") {
      started_.push_back(std::async(std::launch::async, [this, words] {
        return Use(words[0], {words.begin() + 1, words.end()});
      }));
      return Words();
    }
    if (call == "finish") {
      absl::StatusOr<Words> result = started_.front().get();
      started_.erase(started_.begin());
      return result;
    }
    return Use(call, words);
  }

 private:
  absl::StatusOr<Words> Use(const std::string& call, const Words& words) {
    if (call == "put") return AsWords(store_->Put(words[0], words[1]));
    if (call == "copy") return AsWords(store_->Copy(words[0], words[1]));
    if (call == "delete") return AsWords(store_->Delete(words[0]));
    if (call == "get") {
      return AsWords(
          store_->Get(words[0], std::stoull(words[1]), std::stoull(words[2])));
    }
    if (call == "list") {
      FIRMLOG_ASSIGN_OR_RETURN(auto page, store_->List(words[0], words[1]));
      page.names.emplace_back(page.has_more ? "more" : "end");
      return page.names;
    }
    FIRMLOG_CHECK(call == "cancel");
    store_->Cancel();
    return Words();
  }

  std::unique_ptr<engine::ObjectStore> store_;
  std::vector<std::future<absl::StatusOr<Words>>> started_;
};

}  // namespace
}  // namespace firmlog::s3

int main() {
  std::ios::sync_with_stdio(false);
  firmlog::s3::S3Driver driver;
  for (std::string line; std::getline(std::cin, line);) {
    std::vector<std::string> words = absl::StrSplit(line, ' ');
    const std::string call = words.front();
    words.erase(words.begin());
    for (std::string& word : words) word = absl::HexStringToBytes(word);
    const auto result = driver.Run(call, words);
    std::cout << absl::StatusCodeToString(result.status().code()) << ' '
              << absl::BytesToHexString(result.status().message());
    for (const std::string& word : result.value_or(firmlog::s3::Words())) {
      std::cout << ' ' << absl::BytesToHexString(word);
    }
    std::cout << '\n' << std::flush;
  }
}
