// How a long job tells how far it is.

#ifndef FIRMLOG_SERVER_TOOLS_PROGRESS_H_
#define FIRMLOG_SERVER_TOOLS_PROGRESS_H_

#include <cstdint>
#include <functional>

namespace firmlog::tools {

// Called often, on the job's thread. May be null.
using Progress = std::function<void(uint64_t done_bytes, uint64_t total_bytes)>;

}  // namespace firmlog::tools

#endif  // FIRMLOG_SERVER_TOOLS_PROGRESS_H_
