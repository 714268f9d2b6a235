// Assertions for bugs, and early returns for statuses.

#ifndef FIRMLOG_PMEM_CHECK_H_
#define FIRMLOG_PMEM_CHECK_H_

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "absl/status/status.h"

namespace firmlog::pmem {

[[noreturn, gnu::cold]] inline void CheckFailed(const char* file, int line,
                                                const char* condition) {
  std::fprintf(stderr, "%s:%d: check failed: %s\n", file, line, condition);
  std::abort();
}

}  // namespace firmlog::pmem

// Stays on in release builds: a crash is better than a wrong record.
#define FIRMLOG_CHECK(condition)                     \
  (__builtin_expect(static_cast<bool>(condition), 1) \
       ? static_cast<void>(0)                        \
       : ::firmlog::pmem::CheckFailed(__FILE__, __LINE__, #condition))

#define FIRMLOG_RETURN_IF_ERROR(expression)                                 \
  do {                                                                      \
    if (absl::Status firmlog_status = (expression); !firmlog_status.ok()) { \
      return firmlog_status;                                                \
    }                                                                       \
  } while (false)

#define FIRMLOG_JOIN_AGAIN(left, right) left##right
#define FIRMLOG_JOIN(left, right) FIRMLOG_JOIN_AGAIN(left, right)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define FIRMLOG_ASSIGN_VIA(temporary, target, expression)    \
  auto temporary = (expression);                             \
  if (!temporary.ok()) return std::move(temporary).status(); \
  target = *std::move(temporary)
// NOLINTEND(bugprone-macro-parentheses)

#define FIRMLOG_ASSIGN_OR_RETURN(target, expression)                  \
  FIRMLOG_ASSIGN_VIA(FIRMLOG_JOIN(firmlog_result_, __LINE__), target, \
                     expression)

#endif  // FIRMLOG_PMEM_CHECK_H_
