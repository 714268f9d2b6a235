#include "server/metrics/metrics.h"

#include <algorithm>

#include "prometheus/text_serializer.h"

namespace firmlog::server {
namespace {

bool NamesALog(const prometheus::ClientMetric& series) {
  return std::ranges::count(series.label, "log",
                            &prometheus::ClientMetric::Label::name) > 0;
}

}  // namespace

std::vector<prometheus::MetricFamily> Metrics::Collect() const {
  Sheet sheet;
  for (const Collector& collect : collectors_) collect(sheet);
  return std::move(sheet).Take();
}

std::string Metrics::Text() const {
  return prometheus::TextSerializer().Serialize(Collect());
}

std::string Metrics::TextWithoutNames() const {
  std::vector<prometheus::MetricFamily> families = Collect();
  for (auto& family : families) std::erase_if(family.metric, NamesALog);
  std::erase_if(families, [](auto& family) { return family.metric.empty(); });
  return "# The series of logs and cursors are left out for this user: see "
         "firmlogd's --public-metrics.\n" +
         prometheus::TextSerializer().Serialize(families);
}

}  // namespace firmlog::server
