// Kafka's requests, through a socket to a real server, and its record batches.

#include <fcntl.h>
#include <lz4frame.h>
#include <snappy.h>
#include <sys/socket.h>
#include <zlib.h>
#include <zstd.h>

#include <array>
#include <thread>

#include "pmem/check.h"
#include "pmem/digest.h"
#include "server/kafka/calls/calls.h"
#include "server/kafka/kafka_server.h"
#include "server/kafka/protocol/record_batch.h"
#include "tests/fuzz/target.h"
#include "tests/support/temp_dir.h"

namespace firmlog::fuzz {
namespace {

constexpr size_t kSizeAt = 8;
constexpr size_t kCrcAt = 17;
constexpr size_t kAttributesAt = 21;
constexpr size_t kRecordsAt = 61;

std::string Sealed(std::string batch) {
  if (batch.size() < kRecordsAt) return batch;
  kafka::StoreBig(static_cast<int32_t>(batch.size() - kSizeAt - 4),
                  &batch[kSizeAt]);
  kafka::StoreBig(pmem::Crc32c(0, batch.substr(kAttributesAt)), &batch[kCrcAt]);
  return batch;
}

std::string BatchOf(std::string_view packed) {
  kafka::BatchWriter writer;
  for (uint64_t lsn = 1; !packed.empty(); ++lsn)
    FIRMLOG_CHECK(writer.Add({lsn, 0, NextRecord(packed)}, SIZE_MAX));
  return std::string(writer.Finish());
}

std::string SampleBatch() {
  const std::array<NullableHeader, 2> headers = {{{"name", "value"}, {"", {}}}};
  std::string packed;
  FIRMLOG_CHECK(
      PackRecord({"body body body body", "key", headers, 5'000'000}, packed)
          .ok());
  FIRMLOG_CHECK(PackRecord({{}, "", {}, -1'000'000}, packed).ok());
  return BatchOf(packed);
}

std::vector<std::string> BatchSeeds() {
  const std::string plain = SampleBatch();
  const std::string records = plain.substr(kRecordsAt);
  std::vector<std::string> seeds = {plain};
  std::array<char, 1000> room{};
  const auto add = [&](char codec, std::string_view compressed) {
    seeds.push_back(plain.substr(0, kRecordsAt).append(compressed));
    seeds.back()[kAttributesAt + 1] = codec;
  };
  z_stream gzip{
      .next_in = reinterpret_cast<Bytef*>(const_cast<char*>(records.data())),
      .avail_in = static_cast<uInt>(records.size()),
      .next_out = reinterpret_cast<Bytef*>(room.data()),
      .avail_out = room.size()};
  deflateInit2(&gzip, 1, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
  deflate(&gzip, Z_FINISH);
  add(1, {room.data(), gzip.total_out});
  deflateEnd(&gzip);
  std::string block;
  snappy::Compress(records.data(), records.size(), &block);
  add(2, block);
  std::string chunked("\x82SNAPPY\0\0\0\0\1\0\0\0\1", 16);
  kafka::Wire(chunked, {})(kafka::Blob{block});
  add(2, chunked);
  add(3,
      {room.data(), LZ4F_compressFrame(room.data(), room.size(), records.data(),
                                       records.size(), nullptr)});
  add(4, {room.data(), ZSTD_compress(room.data(), room.size(), records.data(),
                                     records.size(), 1)});
  return seeds;
}

// What is taken is fit to store, and comes back the same.
bool RunBatch(std::string_view input) {
  std::string packed;
  if (!kafka::UnpackBatch(Sealed(std::string(input)), false, packed).ok())
    return false;
  std::string again;
  FIRMLOG_CHECK(CheckBatch(packed, RecordRules::kStored).ok());
  const std::string fetched = BatchOf(packed);
  for (kafka::ByteReader batches(fetched); !batches.rest().empty();) {
    const size_t size = kSizeAt + 4 + kafka::HeaderOf(batches.rest()).size;
    FIRMLOG_CHECK(kafka::UnpackBatch(batches.Take(size), false, again).ok());
  }
  FIRMLOG_CHECK(again == packed);
  return true;
}

// A part for each version.
template <typename Call>
std::string InEveryVersion(const typename Call::Request& request) {
  std::string input;
  for (int16_t version = 0; version <= Call::kApi.max_version; ++version) {
    std::string frame;
    kafka::Wire(frame, {})(int16_t{Call::kApi.key}, version, int32_t{7},
                           std::string("client"));
    kafka::Wire wire(frame,
                     {version, version >= Call::kApi.first_flexible_version});
    wire.TaggedFields();
    wire(typename Call::Request(request));
    AddPart(frame, input);
  }
  return input;
}

std::vector<std::string> RequestSeeds() {
  using namespace kafka;  // NOLINT(google-build-using-namespace)
  const std::string batch = SampleBatch();
  const ByTopic<int32_t> partitions = {{"t", {0, 1}}};
  const MemberRef member{1, "member", "instance"};
  const Blob subscription{std::string("\0\0\0\0\0\1\0\1t", 9)};
  const ConfigChange change{.name = "retention.ms", .value = "1000"};
  std::vector<std::string> seeds = {
      InEveryVersion<Metadata>({{{{"t"}, {"u"}}}}),
      InEveryVersion<Produce>(
          {.acks = -1, .topics = {{"t", {{0, {batch}}, {1, {batch}}}}}}),
      InEveryVersion<Fetch>({.topics = {{"t", {{0, 1, 1000}}}}}),
      InEveryVersion<ListOffsets>({{{"t", {{0, 5}, {1, -1}}}}}),
      InEveryVersion<InitProducerId>({}),
      InEveryVersion<ApiVersions>({}),
      InEveryVersion<DescribeCluster>({}),
      InEveryVersion<FindCoordinator>({"g"}),
      InEveryVersion<JoinGroup>(
          {"g", 10, 10, {}, "consumer", {{"range", subscription}}}),
      InEveryVersion<SyncGroup>(
          {"g", member, {}, {}, {{"member", subscription}}}),
      InEveryVersion<Heartbeat>({"g", member}),
      InEveryVersion<LeaveGroup>({"g", {{member}}}),
      InEveryVersion<OffsetCommit>(
          {"a group", {}, {{"t", {{0, 1, "note"}, {1, 1000}}}}}),
      InEveryVersion<OffsetFetch>({"a group", partitions}),
      InEveryVersion<OffsetDelete>({"a group", partitions}),
      InEveryVersion<DescribeGroups>({{"g", "a group"}}),
      InEveryVersion<ListGroups>({{"Empty"}, {"classic"}}),
      InEveryVersion<DeleteGroups>({{"a group"}}),
      InEveryVersion<CreateTopics>({{{"u", 2, 1, {}, {{change}}}}}),
      InEveryVersion<CreatePartitions>({{{"u", 3}}}),
      InEveryVersion<DeleteRecords>({{{"t", {{0, 1}}}}}),
      InEveryVersion<DescribeLogDirs>({partitions}),
      InEveryVersion<DescribeConfigs>(
          {{{ResourceType::kTopic, "u"}, {ResourceType::kBroker, "1"}}, true}),
      InEveryVersion<AlterConfigs>({{{ResourceType::kTopic, "u", {{change}}}}}),
      InEveryVersion<IncrementalAlterConfigs>(
          {{{ResourceType::kTopic, "u", {{change}}}}}),
      InEveryVersion<DeleteTopics>({{"u"}})};
  // A connection has one login, here in the last version of each.
  const std::string token("\0user\0token", 11);
  std::string& login = seeds.emplace_back();
  for (const std::string& all : {InEveryVersion<SaslHandshake>({"PLAIN"}),
                                 InEveryVersion<SaslAuthenticate>({{token}})}) {
    std::string_view last;
    for (std::string_view rest = all; !rest.empty();) last = TakePart(rest);
    AddPart(last, login);
  }
  FIRMLOG_CHECK(seeds.size() + 1 == Services().size());
  return seeds;
}

// It lasts for all inputs, so that they meet each other's topics and groups.
class KafkaRig {
 public:
  KafkaRig() {
    // So that OpenSSL starts before this, and ends after its threads.
    security::TokenIdentity("");
    server_.emplace(*engine_, *security_, counters_, std::array{loop_.get()},
                    kafka::Options{.auto_partitions = 2, .warn = Ignore});
  }
  ~KafkaRig() {
    FIRMLOG_CHECK(engine_->Close().ok());
    server_.reset();
    loop_->PostTask([this] { loop_->Quit(); });
  }

  // Returns all that comes back, once the server has closed the connection.
  std::string Exchange(const std::string& requests) {
    std::array<int, 2> ends{};
    FIRMLOG_CHECK(
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0);
    const pmem::UniqueFd own(ends[0]);
    send(own.get(), requests.data(), requests.size(), MSG_NOSIGNAL);
    shutdown(own.get(), SHUT_WR);
    fcntl(own.get(), F_SETFL, 0);
    server_->Adopt(pmem::UniqueFd(ends[1]));
    std::string responses;
    std::array<char, 4096> buffer{};
    for (ssize_t size = 0;
         (size = recv(own.get(), buffer.data(), buffer.size(), 0)) > 0;)
      responses.append(buffer.data(), size);
    return responses;
  }

 private:
  static void Ignore(std::string_view /*message*/) {}

  test::TempDir directory_;
  std::unique_ptr<pmem::Medium> medium_ =
      *pmem::OpenMedium(pmem::MediumKind::kEmulated, directory_.path());
  std::unique_ptr<engine::Engine> engine_ =
      *engine::Engine::Open(*medium_, {.data_dir = directory_ / "data",
                                       .journal_bytes = 16 << 20,
                                       .limits = {.logs = 200},
                                       .spin = {}});
  std::unique_ptr<security::Security> security_ =
      *security::Security::Start({}, Ignore, Ignore);
  std::unique_ptr<net::Loop> loop_ = *net::Loop::Create();
  std::jthread thread_{[this] { loop_->Run(); }};
  kafka::Counters counters_;
  std::optional<kafka::KafkaServer> server_;
};

// It is accepted if each request has its response.
bool RunRequests(std::string_view input) {
  static KafkaRig rig;
  std::string requests;
  int unanswered = 0;
  for (; !input.empty(); ++unanswered)
    kafka::Wire(requests, {})(kafka::BlobView{TakePart(input)});
  const std::string responses = rig.Exchange(requests);
  for (kafka::ByteReader reader(responses); !reader.rest().empty();
       --unanswered)
    reader.Take(reader.Big<uint32_t>());
  FIRMLOG_CHECK(unanswered >= 0);
  return unanswered == 0;
}

}  // namespace

const Target kKafka = {"kafka", RequestSeeds, RunRequests};
const Target kKafkaBatch = {"kafka_batch", BatchSeeds, RunBatch};

}  // namespace firmlog::fuzz
