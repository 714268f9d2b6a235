// The fuzzers' short form: seeded changes to valid inputs.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>

#include "tests/fuzz/target.h"
#include "tests/support/environment.h"

namespace firmlog::fuzz {
namespace {

void Mutate(std::mt19937_64& random, std::string& input) {
  constexpr std::array<uint64_t, 6> kEdges = {
      0, 1, 129, UINT32_MAX, INT64_MAX, UINT64_MAX};
  size_t at = random() % input.size();
  // Mostly near something, and not among zeros.
  const size_t used = input.find_last_not_of('\0', at);
  if (used != std::string::npos) at = used - random() % 8 % (used + 1);
  const uint64_t edge = kEdges[random() % kEdges.size()];
  switch (random() % 8) {
    case 0:
      input.resize(at + 1);
      break;
    case 1:
    case 2:
    case 3:
      pmem::BytesOf(edge).copy(
          &input[at], std::min(size_t{1} << random() % 4, input.size() - at));
      break;
    default:
      input[at] = static_cast<char>(input[at] ^ 1 << random() % 8);
  }
}

class MutationTest : public testing::TestWithParam<const Target*> {};

TEST_P(MutationTest, SeedsAreAcceptedAndNoChangeBreaksAPromise) {
  const std::vector<std::string> seeds = GetParam()->seeds();
  for (const std::string& seed : seeds) ASSERT_TRUE(GetParam()->run(seed));

  std::mt19937_64 random(test::FromEnvironment("FIRMLOG_SEED", 1));
  const uint64_t rounds = test::FromEnvironment("FIRMLOG_MUTATIONS", 1000);
  uint64_t accepted = 0;
  for (uint64_t round = 0; round < rounds; ++round) {
    std::string input = seeds[round % seeds.size()];
    for (uint64_t left = 1 + random() % 3; left > 0; --left) {
      Mutate(random, input);
    }
    accepted += GetParam()->run(input) ? 1 : 0;
  }
  EXPECT_GT(accepted, 0);
  EXPECT_LT(accepted, rounds);
}

// Each file is an input that once broke a promise, named after its target.
TEST(Found, InputsBreakNoPromise) {
  int runs = 0;
  for (const auto& file : std::filesystem::directory_iterator(FIRMLOG_FOUND)) {
    const std::string name = file.path().filename();
    const std::string target_name = name.substr(0, name.find('-'));
    const auto* const target = std::ranges::find_if(
        kTargets,
        [&](const Target* known) { return known->name == target_name; });
    ASSERT_NE(target, std::end(kTargets)) << name;
    std::ifstream input(file.path(), std::ios::binary);
    (*target)->run(std::string(std::istreambuf_iterator<char>(input), {}));
    ++runs;
  }
  EXPECT_GT(runs, 0);
}

INSTANTIATE_TEST_SUITE_P(Parsers, MutationTest, testing::ValuesIn(kTargets),
                         [](const auto& test) { return test.param->name; });

}  // namespace
}  // namespace firmlog::fuzz
