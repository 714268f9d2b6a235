// What a loop that polls memory does between its looks.

#ifndef FIRMLOG_COMMON_PAUSE_H_
#define FIRMLOG_COMMON_PAUSE_H_

namespace firmlog {

inline void PauseCpu() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("isb");  // Most cores take "yield" for no instruction at all.
#endif
}

}  // namespace firmlog

#endif  // FIRMLOG_COMMON_PAUSE_H_
