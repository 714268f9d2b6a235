#include "cli/scrape.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "firmlog/names.h"

namespace firmlog::cli {
namespace {

// `rest` follows the name: {a="b",c="d"} 1
bool ParseSeries(absl::string_view rest, Scrape::Series& series) {
  if (absl::ConsumePrefix(&rest, "{")) {
    while (!absl::ConsumePrefix(&rest, "}")) {
      const size_t equals = rest.find("=\"");
      if (equals == rest.npos) return false;
      const size_t end = rest.find('"', equals + 2);
      if (end == rest.npos) return false;
      series.labels.emplace(rest.substr(0, equals),
                            rest.substr(equals + 2, end - equals - 2));
      rest.remove_prefix(end + 1);
      absl::ConsumePrefix(&rest, ",");
    }
  }
  return absl::SimpleAtod(rest, &series.value);
}

}  // namespace

std::string Scrape::Series::Label(const std::string& name) const {
  const auto found = labels.find(name);
  return found == labels.end() ? "" : found->second;
}

absl::StatusOr<Scrape> Scrape::Parse(std::string_view text) {
  Scrape scrape;
  for (const absl::string_view line :
       absl::StrSplit(absl::string_view(text.data(), text.size()), '\n')) {
    if (line.empty() || line.front() == '#') continue;
    const size_t name_end = std::min(line.find_first_of("{ "), line.size());
    Series series;
    if (!ParseSeries(line.substr(name_end), series)) {
      return absl::InternalError("cannot read the daemon's metric " +
                                 Quote(std::string(line)));
    }
    scrape.families_[std::string(line.substr(0, name_end))].push_back(
        std::move(series));
  }
  return scrape;
}

Scrape Scrape::Since(const Scrape& earlier) const {
  Scrape growth;
  for (const auto& [name, family] : families_) {
    std::map<Labels, double> before;
    for (const Series& series : earlier.Select(name)) {
      before[series.labels] = series.value;
    }
    for (const Series& series : family) {
      const auto found = before.find(series.labels);
      if (found == before.end()) continue;
      // A counter that fell has begun again, as that of a replaced log does.
      const double base = found->second <= series.value ? found->second : 0;
      growth.families_[name].push_back({series.labels, series.value - base});
    }
  }
  return growth;
}

std::vector<Scrape::Series> Scrape::Select(const std::string& name,
                                           const Labels& labels) const {
  std::vector<Series> selected;
  const auto family = families_.find(name);
  if (family == families_.end()) return selected;
  for (const Series& series : family->second) {
    if (std::ranges::includes(series.labels, labels)) {
      selected.push_back(series);
    }
  }
  return selected;
}

double Scrape::Sum(const std::string& name, const Labels& labels) const {
  double sum = 0;
  for (const Series& series : Select(name, labels)) sum += series.value;
  return sum;
}

double Scrape::Mean(const std::string& name, const Labels& labels) const {
  const double count = Sum(name + "_count", labels);
  return count == 0 ? 0 : Sum(name + "_sum", labels) / count;
}

double Scrape::Quantile(double fraction, const std::string& name,
                        const Labels& labels) const {
  const double rank = fraction * Sum(name + "_count", labels);
  double lower = 0;
  double below = 0;
  for (const Series& bucket : Select(name + "_bucket", labels)) {
    double upper = 0;
    if (rank == 0 || !absl::SimpleAtod(bucket.Label("le"), &upper) ||
        std::isinf(upper)) {
      break;
    }
    if (bucket.value >= rank) {
      return lower + (upper - lower) * (rank - below) / (bucket.value - below);
    }
    lower = upper;
    below = bucket.value;
  }
  return lower;
}

}  // namespace firmlog::cli
