// The parsers, each as a function of arbitrary bytes.

#ifndef FIRMLOG_TESTS_FUZZ_TARGET_H_
#define FIRMLOG_TESTS_FUZZ_TARGET_H_

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "pmem/bytes.h"
#include "server/ring/attached_ring.h"

namespace firmlog::fuzz {

// Inputs get valid checksums before they are parsed, or hardly any would get
// past those. One thread.
struct Target {
  const char* name;
  // Valid inputs, to start from.
  std::vector<std::string> (*seeds)();
  // Whether the input was accepted. It aborts if a promise is broken.
  bool (*run)(std::string_view input);
};

extern const Target kJournal;
extern const Target kArchive;
extern const Target kPages;
extern const Target kControl;
extern const Target kSnapshot;
extern const Target kCompressed;
extern const Target kStub;
extern const Target kWholeFiles;
extern const Target kRing;
extern const Target kWire;
extern const Target kWork;
extern const Target kHttp2;
extern const Target kKafka;
extern const Target kKafkaBatch;
extern const Target kPeer;
extern const Target kText;

inline constexpr std::array kTargets = {
    &kJournal, &kArchive,    &kPages, &kControl, &kSnapshot, &kCompressed,
    &kStub,    &kWholeFiles, &kRing,  &kWire,    &kWork,     &kHttp2,
    &kKafka,   &kKafkaBatch, &kPeer,  &kText};

struct CopiedRequest final : server::RingRequest {
  void Done() override { done = true; }

  std::vector<char> copy;
  bool done = false;
};

// Takes a value off the front, with zeros for any bytes that are lacking.
template <typename Value>
Value Take(std::string_view& input) {
  std::array<char, sizeof(Value)> bytes{};
  input.remove_prefix(input.copy(bytes.data(), bytes.size()));
  return pmem::Load<Value>(bytes.data());
}

// A part is a u16 size and that many bytes.
inline std::string_view TakePart(std::string_view& input) {
  const size_t size = Take<uint16_t>(input);
  const std::string_view part = input.substr(0, size);
  input.remove_prefix(part.size());
  return part;
}
inline void AddPart(std::string_view part, std::string& input) {
  input.append(pmem::BytesOf(static_cast<uint16_t>(part.size()))).append(part);
}

}  // namespace firmlog::fuzz

#endif  // FIRMLOG_TESTS_FUZZ_TARGET_H_
