// What handlers return, on its way into a commit.

#ifndef FIRMLOG_CLIENT_CPP_OUTPUTS_H_
#define FIRMLOG_CLIENT_CPP_OUTPUTS_H_

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "firmlog/append.h"
#include "firmlog/consumer.h"

namespace firmlog::client {

// Outputs by log, which together fit in one commit.
class Outputs {
 public:
  using Batches = std::map<std::string, RecordBatch>;

  // Takes all of them, or changes nothing and says which limit they break. The
  // commit is to have `other_parts` as well.
  absl::Status Add(const std::vector<Output>& outputs, size_t other_parts);

  const Batches& batches() const { return batches_; }

 private:
  Batches batches_;
  size_t records_ = 0;
  size_t bytes_ = 0;
};

}  // namespace firmlog::client

#endif  // FIRMLOG_CLIENT_CPP_OUTPUTS_H_
