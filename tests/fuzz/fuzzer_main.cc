// libFuzzer's way in. FIRMLOG_FUZZ names the target, and the seeds are written
// to the corpus directory, which is the last argument.

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "tests/fuzz/target.h"

namespace {

const firmlog::fuzz::Target* chosen_target = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  const char* const name = std::getenv("FIRMLOG_FUZZ");
  for (const auto* target : firmlog::fuzz::kTargets) {
    if (name == nullptr) {
      std::cout << target->name << "\n";
    } else if (std::string_view(name) == target->name) {
      chosen_target = target;
    }
  }
  if (chosen_target == nullptr) std::exit(name == nullptr ? 0 : 2);

  const std::filesystem::path corpus = (*argv)[*argc - 1];
  if (!std::filesystem::is_directory(corpus)) return 0;
  int count = 0;
  for (const std::string& seed : chosen_target->seeds()) {
    std::ofstream(corpus / ("seed-" + std::to_string(++count))) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  chosen_target->run({data, size});
  return 0;
}
