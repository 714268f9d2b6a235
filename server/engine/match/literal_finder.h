// Finding any of a few strings in a text, far faster than a regular expression.

#ifndef FIRMLOG_SERVER_ENGINE_MATCH_LITERAL_FINDER_H_
#define FIRMLOG_SERVER_ENGINE_MATCH_LITERAL_FINDER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace firmlog::engine {

// It ignores case. Three bytes of each literal are looked up by their halves in
// small tables, at 16 or 32 places at once, and only where all three fit is the
// rest compared. Thread-safe.
class LiteralFinder {
 public:
  static constexpr size_t kMaxLiterals = 64;

  // Whether this processor has the instructions for it.
  static bool IsSupported();

  // 1 to kMaxLiterals strings of ASCII, none empty.
  explicit LiteralFinder(std::vector<std::string> literals);

  size_t shortest() const { return probes_.back().offset + 1; }

  // A place in `text` such that no literal ends before it, or npos if there is
  // no literal. It is usually where the first one starts.
  size_t Find(std::string_view text) const;

 private:
  // Literal i is in bucket i % kBuckets, and each table's entry has a bit for
  // each bucket.
  static constexpr size_t kBuckets = 8;

  struct Probe {
    size_t offset = 0;
    std::array<uint8_t, 16> by_low_half{};
    std::array<uint8_t, 16> by_high_half{};
  };

  bool StartsWithLiteral(std::string_view text, unsigned buckets) const;

  std::vector<std::string> literals_;
  std::array<Probe, 3> probes_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_MATCH_LITERAL_FINDER_H_
