// The daemon's metrics at one moment, and arithmetic on them.

#ifndef FIRMLOG_CLI_SCRAPE_H_
#define FIRMLOG_CLI_SCRAPE_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace firmlog::cli {

class Scrape {
 public:
  using Labels = std::map<std::string, std::string>;
  struct Series {
    Labels labels;
    double value = 0;

    // Empty if it has none.
    std::string Label(const std::string& name) const;
  };

  // From Prometheus's text format, as firmlogd writes it: with no timestamps,
  // and no label that needs escaping.
  static absl::StatusOr<Scrape> Parse(std::string_view text);

  // How much each series has grown. Those that `earlier` lacks are left out.
  Scrape Since(const Scrape& earlier) const;

  // Those of this name that have all of `labels`, in the daemon's order.
  std::vector<Series> Select(const std::string& name,
                             const Labels& labels = {}) const;
  double Sum(const std::string& name, const Labels& labels = {}) const;

  // Of the one histogram with these labels; 0 if it is empty.
  double Mean(const std::string& name, const Labels& labels = {}) const;
  // Interpolates within a bucket, as Prometheus's histogram_quantile() does.
  double Quantile(double fraction, const std::string& name,
                  const Labels& labels) const;

 private:
  std::map<std::string, std::vector<Series>> families_;
};

}  // namespace firmlog::cli

#endif  // FIRMLOG_CLI_SCRAPE_H_
