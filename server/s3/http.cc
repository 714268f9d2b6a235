#include "server/s3/http.h"

#include <curl/curl.h>
#include <openssl/sha.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "pmem/check.h"

namespace firmlog::s3 {
namespace {

constexpr size_t kMaxIdleLines = 8;
// A page of 1,000 keys of the greatest length takes about 4 MiB.
constexpr size_t kMaxDocumentBytes = size_t{8} << 20;
constexpr long kStalledBytesPerSecond = 1 << 10;
// A request as a whole has the time that its bytes take at this rate, and a few
// stalls.
constexpr uint64_t kSlowestBytesPerSecond = 64 << 10;
constexpr int kMaxStalls = 6;
// Bounds the time and memory that a caller's numbers can ask for in advance.
constexpr uint64_t kMaxExpectedBytes = uint64_t{128} << 20;

using HeaderList = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

// What a transfer has received. libcurl's callback writes to it.
struct Receiver {
  CURL* easy = nullptr;
  std::optional<ByteRange> range;
  std::string body;
  uint64_t skipped = 0;
  bool has_enough = false;
  bool has_too_much = false;
};

long InfoOf(CURL* easy, CURLINFO info) {
  long value = 0;
  curl_easy_getinfo(easy, info, &value);
  return value;
}

std::string HeaderOf(CURL* easy, const char* name) {
  curl_header* header = nullptr;
  const CURLHcode code =
      curl_easy_header(easy, name, 0, CURLH_HEADER, -1, &header);
  return code == CURLHE_OK ? header->value : "";
}

size_t Receive(char* data, size_t /*one*/, size_t size, void* context) {
  Receiver& receiver = *static_cast<Receiver*>(context);
  const long status = InfoOf(receiver.easy, CURLINFO_RESPONSE_CODE);
  std::string_view bytes(data, size);
  size_t limit = kMaxDocumentBytes;
  if (receiver.range && (status == 200 || status == 206)) {
    limit = receiver.range->size;
  }
  // The server ignores ranges, and sends the object from its start.
  const bool is_whole = receiver.range && status == 200;
  if (is_whole) {
    const uint64_t skip =
        std::min<uint64_t>(size, receiver.range->offset - receiver.skipped);
    receiver.skipped += skip;
    bytes.remove_prefix(skip);
  }
  const size_t room = limit - receiver.body.size();
  receiver.body.append(bytes.substr(0, room));
  if (bytes.size() <= room) return size;
  (is_whole ? receiver.has_enough : receiver.has_too_much) = true;
  return CURL_WRITEFUNC_ERROR;
}

std::string Sha256InHex(std::string_view bytes) {
  unsigned char digest[SHA256_DIGEST_LENGTH];
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
         digest);
  return absl::BytesToHexString(
      {reinterpret_cast<const char*>(digest), sizeof digest});
}

// libcurl signs them all. Version 7 does so wrongly if one has no value, or if
// its name starts another's.
HeaderList HeadersOf(const HttpRequest& request, const Profile& profile) {
  HeaderList list(nullptr, curl_slist_free_all);
  const auto add = [&list](const char* name, const std::string& value) {
    if (value.empty()) return;
    list.reset(curl_slist_append(list.release(),
                                 absl::StrCat(name, ": ", value).c_str()));
    FIRMLOG_CHECK(list != nullptr);
  };
  // By this the service also refuses a body that changed on its way.
  add("x-amz-content-sha256", Sha256InHex(request.body.value_or("")));
  add("x-amz-copy-source", request.copy_source);
  add("x-amz-security-token", profile.credentials.session_token);
  if (request.body) add("content-type", "application/octet-stream");
  return list;
}

void SetRequest(CURL* easy, const HttpRequest& request) {
  curl_easy_setopt(easy, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request.method);
  curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  curl_easy_setopt(easy, CURLOPT_USERAGENT, "firmlog/" FIRMLOG_VERSION);
  curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, 256L << 10);
  if (request.body) {
    // Given a null pointer, it would send standard input.
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS,
                     request.body->empty() ? "" : request.body->data());
    curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE,
                     static_cast<curl_off_t>(request.body->size()));
  }
  if (request.range) {
    const auto [offset, size] = *request.range;
    curl_easy_setopt(easy, CURLOPT_RANGE,
                     absl::StrCat(offset, "-", offset + size - 1).c_str());
  }
}

void SetTimeouts(CURL* easy, const HttpRequest& request) {
  const long stall = request.stall_timeout.count();
  const uint64_t bytes =
      request.range ? request.range->size : request.body.value_or("").size();
  const auto passage = static_cast<long>(std::min(bytes, kMaxExpectedBytes) /
                                         kSlowestBytesPerSecond);
  curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS,
                   static_cast<long>(request.connect_timeout.count()));
  curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, kStalledBytesPerSecond);
  curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, stall);
  curl_easy_setopt(easy, CURLOPT_TIMEOUT, kMaxStalls * stall + passage);
  curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
  // Or giving up would wait for a name's lookup, which now ends by itself.
  curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
}

void SetProfile(CURL* easy, const Profile& profile) {
  curl_easy_setopt(easy, CURLOPT_AWS_SIGV4,
                   absl::StrCat("aws:amz:", profile.region, ":s3").c_str());
  curl_easy_setopt(easy, CURLOPT_USERNAME, profile.credentials.key_id.c_str());
  curl_easy_setopt(easy, CURLOPT_PASSWORD, profile.credentials.secret.c_str());
  if (!profile.ca_bundle.empty()) {
    curl_easy_setopt(easy, CURLOPT_CAINFO, profile.ca_bundle.c_str());
    curl_easy_setopt(easy, CURLOPT_CAPATH, nullptr);
    curl_easy_setopt(easy, CURLOPT_CA_CACHE_TIMEOUT, 0L);
  }
}

HttpAnswer AnswerOf(Receiver receiver, CURLcode code, const char* detail) {
  CURL* const easy = receiver.easy;
  HttpAnswer answer{
      .was_sent = InfoOf(easy, CURLINFO_REQUEST_SIZE) > 0,
      .status = static_cast<int>(InfoOf(easy, CURLINFO_RESPONSE_CODE)),
      .body = std::move(receiver.body),
      .is_framed = !HeaderOf(easy, "content-length").empty() ||
                   !HeaderOf(easy, "transfer-encoding").empty(),
      .has_etag = !HeaderOf(easy, "etag").empty(),
      .content_range = HeaderOf(easy, "content-range"),
      .bucket_region = HeaderOf(easy, "x-amz-bucket-region")};
  if (receiver.has_too_much) {
    answer.failure = "the answer is too long";
    answer.is_failure_lasting = true;
  } else if (code != CURLE_OK && !receiver.has_enough) {
    answer.failure = *detail == '\0' ? curl_easy_strerror(code) : detail;
    if (code == CURLE_PEER_FAILED_VERIFICATION ||
        code == CURLE_SSL_CACERT_BADFILE) {
      answer.failure += "; AWS_CA_BUNDLE names the authorities to trust";
      answer.is_failure_lasting = true;
    }
  }
  return answer;
}

absl::Status Cancellation() {
  return absl::CancelledError("the request to the bucket was cancelled");
}

}  // namespace

// Carries one request at a time, and keeps its connection. Only libcurl's
// "multi" interface can wait for a descriptor of ours as well.
class HttpClient::Line {
 public:
  absl::StatusOr<HttpAnswer> Send(const HttpRequest& request,
                                  const Profile& profile, int cancelled) {
    Receiver receiver{.range = request.range};
    const HeaderList headers = HeadersOf(request, profile);
    char detail[CURL_ERROR_SIZE] = "";
    const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> owner(
        curl_easy_init(), curl_easy_cleanup);
    CURL* const easy = receiver.easy = owner.get();
    if (easy == nullptr || multi_ == nullptr) {
      return HttpAnswer{.failure = "libcurl has no memory or descriptors"};
    }
    if (request.range) {
      receiver.body.reserve(
          std::min<uint64_t>(request.range->size, kMaxExpectedBytes));
    }
    SetRequest(easy, request);
    SetTimeouts(easy, request);
    SetProfile(easy, profile);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers.get());
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, detail);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, Receive);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, &receiver);

    curl_multi_add_handle(multi_.get(), easy);
    const std::optional<CURLcode> code = Transfer(cancelled);
    curl_multi_remove_handle(multi_.get(), easy);
    if (!code) return Cancellation();
    return AnswerOf(std::move(receiver), *code, detail);
  }

 private:
  // Nothing if it was cancelled.
  std::optional<CURLcode> Transfer(int cancelled) {
    curl_waitfd signal = {.fd = cancelled, .events = CURL_WAIT_POLLIN};
    int count = 0;
    while (curl_multi_perform(multi_.get(), &count) == CURLM_OK && count > 0 &&
           curl_multi_poll(multi_.get(), &signal, 1, 1000, nullptr) ==
               CURLM_OK) {
      if (signal.revents != 0) return std::nullopt;
    }
    const CURLMsg* const end = curl_multi_info_read(multi_.get(), &count);
    return end == nullptr ? CURLE_FAILED_INIT : end->data.result;
  }

  const std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi_{
      curl_multi_init(), curl_multi_cleanup};
};

absl::StatusOr<std::unique_ptr<HttpClient>> HttpClient::Create() {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (started != CURLE_OK) {
    return absl::UnavailableError(
        absl::StrCat("cannot start libcurl: ", curl_easy_strerror(started)));
  }
  pmem::UniqueFd cancelled(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (cancelled.get() < 0) {
    return absl::ErrnoToStatus(errno, "cannot make a client for the bucket");
  }
  return std::unique_ptr<HttpClient>(new HttpClient(std::move(cancelled)));
}

HttpClient::HttpClient(pmem::UniqueFd cancelled)
    : cancelled_(std::move(cancelled)) {}

HttpClient::~HttpClient() = default;

absl::StatusOr<HttpAnswer> HttpClient::Send(const HttpRequest& request,
                                            const Profile& profile) {
  std::unique_ptr<Line> line = TakeLine();
  absl::StatusOr<HttpAnswer> answer =
      line->Send(request, profile, cancelled_.get());
  if (answer.ok() && answer->failure.empty()) {
    KeepLine(std::move(line));
  } else {
    // What ended this connection may have ended the idle ones without a word.
    const std::scoped_lock lock(mutex_);
    idle_.clear();
  }
  return answer;
}

absl::Status HttpClient::Sleep(std::chrono::milliseconds time) const {
  pollfd signal = {.fd = cancelled_.get(), .events = POLLIN};
  return poll(&signal, 1, static_cast<int>(time.count())) > 0
             ? Cancellation()
             : absl::OkStatus();
}

void HttpClient::Cancel() { eventfd_write(cancelled_.get(), 1); }

std::unique_ptr<HttpClient::Line> HttpClient::TakeLine() {
  const std::scoped_lock lock(mutex_);
  if (idle_.empty()) return std::make_unique<Line>();
  std::unique_ptr<Line> line = std::move(idle_.back());
  idle_.pop_back();
  return line;
}

void HttpClient::KeepLine(std::unique_ptr<Line> line) {
  const std::scoped_lock lock(mutex_);
  if (idle_.size() < kMaxIdleLines) idle_.push_back(std::move(line));
}

}  // namespace firmlog::s3
