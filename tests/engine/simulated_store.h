// An engine on the simulated medium, stepped by the test's own thread.

#ifndef FIRMLOG_TESTS_ENGINE_SIMULATED_STORE_H_
#define FIRMLOG_TESTS_ENGINE_SIMULATED_STORE_H_

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "pmem/simulated_medium.h"
#include "server/engine/core.h"
#include "server/engine/engine.h"
#include "tests/engine/driver.h"
#include "tests/engine/loose_store.h"
#include "tests/engine/store_image.h"
#include "tests/support/status_macros.h"

namespace firmlog::test {

inline constexpr int64_t kNanosInSecond = 1'000'000'000;

// The parameter is the medium's unit.
class StoreTest : public testing::TestWithParam<size_t> {
 private:
  LooseStore store_{GetParam(), {}};

 protected:
  using Op = pmem::SimulatedMedium::Operation;
  using Verdict = pmem::SimulatedMedium::Verdict;

  StoreTest() { now_ = 1000 * kNanosInSecond; }

  void SetUp() override {
    ASSERT_OK(Open());
    ASSERT_OK(engine_->CreateLog("log", {}).Wait());
  }

  absl::Status Open() { return store_.Open(); }
  void Stop() { store_.Stop(); }
  void LosePower() { store_.LosePower(); }
  void Checkpoint() { store_.Checkpoint(); }

  // The answer's text; see driver.h.
  std::string Append(const AppendOp& op, const std::string& log = "log") {
    return Submit({log, op});
  }
  std::string Submit(const Operation& batch) {
    OwnedAppend append(batch);
    append.SubmitTo(*engine_);
    while (!append.done()) core_->Pump();
    return TextOf(append.Answer());
  }
  static std::string Body(int number) {
    return absl::StrCat("<record ", number, ">");
  }
  // Appends Body(first) to Body(last), each alone.
  void Fill(int first, int last) {
    for (int number = first; number <= last; ++number) {
      ASSERT_TRUE(Append({{{"", Body(number)}}}).starts_with("stored"));
    }
  }
  // Adds the LSNs that it reads, up to any failure.
  absl::Status Read(const ReadOptions& options, std::vector<uint64_t>& lsns) {
    FIRMLOG_ASSIGN_OR_RETURN(auto reader,
                             engine_->NewReader("log", options).Wait());
    const auto add = [&lsns](const auto& stored) {
      lsns.push_back(stored.lsn);
    };
    for (engine::ReadProgress progress; !progress.finished;) {
      FIRMLOG_ASSIGN_OR_RETURN(progress, reader->Read(1 << 20, add));
    }
    return absl::OkStatus();
  }
  LogInfo Describe() { return Must(engine_->DescribeLog("log").Wait()); }

  std::vector<std::string> Files(const std::string& directory) {
    std::vector<std::string> paths = Must(medium_.List(directory));
    for (std::string& path : paths) path.insert(0, directory + "/");
    return paths;
  }
  // Flips a bit of `text` wherever it is in `directory`.
  void Rot(const std::string& directory, const std::string& text) {
    int found = 0;
    for (const std::string& path : Files(directory)) {
      std::string contents = medium_.Contents(path);
      const size_t at = contents.find(text);
      if (at == std::string::npos) continue;
      contents[at + 1] ^= 4;
      medium_.SetContents(path, std::move(contents));
      ++found;
    }
    ASSERT_EQ(found, 1);
  }

  int64_t& now_ = store_.now;
  pmem::SimulatedMedium& medium_ = store_.medium;
  engine::Options& options_ = store_.options;
  engine::Tuning& tuning_ = store_.tuning;
  std::unique_ptr<engine::Engine>& engine_ = store_.engine;
  engine::Core*& core_ = store_.core;
};

}  // namespace firmlog::test

#define FIRMLOG_ON_BOTH_MEDIA(suite)                                      \
  INSTANTIATE_TEST_SUITE_P(                                               \
      Media, suite, testing::Values(pmem::kLineBytes, pmem::kBlockBytes), \
      [](const auto& test) {                                              \
        return test.param == pmem::kLineBytes ? "Dax" : "Block";          \
      })

#endif  // FIRMLOG_TESTS_ENGINE_SIMULATED_STORE_H_
