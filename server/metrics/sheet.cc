#include "server/metrics/sheet.h"

#include <algorithm>
#include <limits>

#include "pmem/check.h"
#include "prometheus/text_serializer.h"

namespace firmlog::server {
namespace {

using prometheus::MetricType;

bool NamesALog(const prometheus::ClientMetric& series) {
  return std::ranges::count(series.label, "log",
                            &prometheus::ClientMetric::Label::name) > 0;
}

// `per_unit` of the histogram's own units make one of the metric's.
template <typename Scale>
void AddHistogram(const engine::Histogram<Scale>& histogram, double per_unit,
                  Sheet::Labels labels, prometheus::MetricFamily& family) {
  FIRMLOG_CHECK(family.type == MetricType::Histogram);
  prometheus::ClientMetric& series = family.metric.emplace_back();
  series.label = std::move(labels);
  prometheus::ClientMetric::Histogram& out = series.histogram;
  out.sample_sum = histogram.sum() / per_unit;
  for (size_t i = 0; i <= Scale::kBounds.size(); ++i) {
    out.sample_count += histogram.count(i);
    out.bucket.push_back(
        {out.sample_count, i < Scale::kBounds.size()
                               ? Scale::kBounds[i] / per_unit
                               : std::numeric_limits<double>::infinity()});
  }
}

}  // namespace

void Sheet::Family::Add(double value, Labels labels) {
  FIRMLOG_CHECK(family_.type != MetricType::Histogram);
  prometheus::ClientMetric& series = family_.metric.emplace_back();
  series.label = std::move(labels);
  // The family's type says which of them is read.
  series.counter.value = series.gauge.value = value;
}

void Sheet::Family::Add(const engine::DurationHistogram& durations,
                        Labels labels) {
  AddHistogram(durations, 1e9, std::move(labels), family_);
}

void Sheet::Family::Add(const engine::CountHistogram& counts, Labels labels) {
  AddHistogram(counts, 1, std::move(labels), family_);
}

Sheet::Family Sheet::Counter(std::string name, std::string help) {
  return Declare(std::move(name), std::move(help), MetricType::Counter);
}

Sheet::Family Sheet::Gauge(std::string name, std::string help) {
  return Declare(std::move(name), std::move(help), MetricType::Gauge);
}

Sheet::Family Sheet::Histogram(std::string name, std::string help) {
  return Declare(std::move(name), std::move(help), MetricType::Histogram);
}

Sheet::Family Sheet::Declare(std::string name, std::string help,
                             MetricType type) {
  families_.push_back({std::move(name), std::move(help), type, {}});
  return Family(families_.back());
}

std::string Sheet::Text() && {
  std::vector<prometheus::MetricFamily> shown;
  for (prometheus::MetricFamily& family : families_) {
    if (!family.metric.empty()) shown.push_back(std::move(family));
  }
  return prometheus::TextSerializer().Serialize(shown);
}

std::string Sheet::TextWithoutNames() && {
  for (auto& family : families_) std::erase_if(family.metric, NamesALog);
  return "# The series of logs, cursors and queues are left out for this user: "
         "see firmlogd's --public-metrics.\n" +
         std::move(*this).Text();
}

}  // namespace firmlog::server
