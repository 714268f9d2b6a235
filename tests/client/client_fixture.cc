#include "tests/client/client_fixture.h"

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <future>
#include <iterator>
#include <stdexcept>

namespace firmlog::test {

std::vector<Record> Take(Reader& reader, size_t count) {
  std::vector<Record> records;
  for (ReadBatch batch; records.size() < count && reader.Next(batch);) {
    std::ranges::move(batch.records, std::back_inserter(records));
  }
  if (!reader.status().ok()) {
    throw std::runtime_error(std::string(reader.status().message()));
  }
  return records;
}

Strings BodiesOf(const std::vector<Record>& records) {
  Strings bodies;
  for (const Record& record : records) bodies.push_back(record.body);
  return bodies;
}

absl::Status EndOf(Reader& reader) {
  for (ReadBatch batch; reader.Next(batch);) {
  }
  return reader.status();
}

RecordBatch BatchOf(const Strings& bodies) {
  RecordBatch batch;
  for (const std::string& body : bodies) EXPECT_OK(batch.Add(body));
  return batch;
}

Strings Numbers(uint64_t first, uint64_t last) {
  Strings numbers;
  for (uint64_t i = first; i <= last; ++i) numbers.push_back(std::to_string(i));
  return numbers;
}

void InParallel(int count, const std::function<void(int)>& work) {
  std::vector<std::future<void>> threads(count);
  for (int i = 0; i < count; ++i) {
    threads[i] = std::async(std::launch::async, work, i);
  }
  for (std::future<void>& thread : threads) thread.get();
}

void Freeze(TestDaemon& daemon) {
  daemon.process().Signal(SIGSTOP);
  const std::string tasks =
      "/proc/" + std::to_string(daemon.process().pid()) + "/task";
  ASSERT_TRUE(Eventually([&] {
    for (const auto& task : std::filesystem::directory_iterator(tasks)) {
      std::string stat;
      std::getline(std::ifstream(task.path() / "stat"), stat);
      if (stat.find(") T ") == std::string::npos) return false;
    }
    return true;
  }));
}

ClientTest::ClientTest() : client_(Connect()) {
  Must(client_->CreateLog("log"));
}

std::string ClientTest::address() const {
  return GetParam() == "ring" ? daemon_.ring_address() : daemon_.address();
}

std::string ClientTest::other_address() const {
  return GetParam() == "ring" ? daemon_.address() : daemon_.ring_address();
}

std::unique_ptr<Client> ClientTest::Connect(
    const ClientOptions& options) const {
  return Must(Client::Connect(address(), options));
}

std::vector<Record> ClientTest::ReadAll(LogRef log,
                                        const ReadOptions& options) {
  return Take(*client_->Read(log, options));
}

Strings ClientTest::Bodies(LogRef log, const ReadOptions& options) {
  return BodiesOf(ReadAll(log, options));
}

void ClientTest::AppendNumbers(LogRef log, uint64_t first, uint64_t last) {
  Must(client_->Append(log, BatchOf(Numbers(first, last))));
}

uint64_t ClientTest::FirstLsn(LogRef log) {
  return Must(client_->DescribeLog(log)).first_lsn;
}

uint64_t ClientTest::NextLsn(LogRef log) {
  return Must(client_->DescribeLog(log)).next_lsn;
}

INSTANTIATE_TEST_SUITE_P(Over, ClientTest, testing::Values("grpc", "ring"),
                         [](const auto& test) { return test.param; });

}  // namespace firmlog::test
