// Each experiment reports its points, and reads back what it timed. Each check
// puts its algorithms through simulated power losses. Failures throw.

#ifndef FIRMLOG_BENCH_PAPERS_EXPERIMENTS_H_
#define FIRMLOG_BENCH_PAPERS_EXPERIMENTS_H_

#include "bench/papers/harness.h"

namespace firmlog::bench {

// van Renen et al., "Building blocks for persistent memory", 2020.
void MeasurePages(const Plan& plan);
void CheckPages();
void MeasureLogs(const Plan& plan);
void CheckLogs();
void MeasureInPlace(const Plan& plan);
void CheckInPlace();
void MeasureInterleaving(const Plan& plan);
void CheckInterleaving();

// Intel, "Optimizing Write Ahead Logging with Intel Optane Persistent Memory",
// 2020.
void MeasureFiles(const Plan& plan);
void MeasurePmdk(const Plan& plan);

// Ichiyanagi, "Applying PMDK to WAL operations for persistent memory", 2018.
void MeasureCommits(const Plan& plan);

}  // namespace firmlog::bench

#endif  // FIRMLOG_BENCH_PAPERS_EXPERIMENTS_H_
