// A PopLog writer, driven as the engine drives it.

#ifndef FIRMLOG_BENCH_POPLOG_APPENDER_H_
#define FIRMLOG_BENCH_POPLOG_APPENDER_H_

#include <cstdint>
#include <string_view>
#include <utility>

#include "bench/must.h"
#include "pmem/bytes.h"
#include "pmem/mapping.h"
#include "pmem/poplog_writer.h"

namespace firmlog::bench {

// A subclass gives the writer its region.
class PopLogAppender {
 public:
  uint64_t Append(std::string_view payload) {
    return writer_.Append(
        payload.size(), [payload](char* to) { pmem::StoreBytes(payload, to); });
  }

  // One barrier for all since the last. Returns the last sequence number.
  uint64_t Commit() {
    const pmem::Group group = writer_.CloseGroup();
    Must(group.Persist());
    writer_.MarkDurable(group);
    return group.last_sequence;
  }

 protected:
  PopLogAppender(const pmem::PopLogWriter::Options& options,
                 pmem::Mapping buffer)
      : writer_(options, std::move(buffer)) {}

  pmem::PopLogWriter writer_;
};

}  // namespace firmlog::bench

#endif  // FIRMLOG_BENCH_POPLOG_APPENDER_H_
