// Random operations over every feature.

#ifndef FIRMLOG_TESTS_ENGINE_WORKLOAD_H_
#define FIRMLOG_TESTS_ENGINE_WORKLOAD_H_

#include <cstdint>
#include <deque>
#include <random>
#include <string>

#include "tests/engine/model.h"

namespace firmlog::test {

class Workload {
 public:
  explicit Workload(uint64_t seed) : random_(seed) {}

  // Mostly one that `model` would accept, and now and then one just off.
  Operation Next(const Model& model, int64_t now);

 private:
  uint64_t Below(uint64_t bound) { return random_() % bound; }
  bool OneIn(uint64_t odds) { return Below(odds) == 0; }
  uint64_t Near(uint64_t value) { return value + (OneIn(12) ? 1 : 0); }
  const std::string& AnyOf(const std::vector<std::string>& names) {
    return names[Below(names.size())];
  }
  uint64_t AnyLsn(const Model::Log& log);
  std::string AnyBody();
  SettingsUpdate AnyUpdate(const Model::Log& log);
  AppendOp AnyAppend(const Model::Log& log);
  SetCursorOp AnyCursorMove(const Model::Log& log);
  CommitOp AnyCommit(const Model& model);
  Operation AnyOperation(const Model& model, int64_t now);
  AppendOp AnyWrappingAppend(const Model::Log& log);
  std::optional<std::string> AnyNote();
  ReadOp AnyRead(const Model::Log& log, int64_t now);

  std::mt19937_64 random_;
  uint64_t bodies_ = 0;
  uint64_t numbers_ = 0;
  std::deque<Operation> numbered_;  // The latest, to send again.
};

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_ENGINE_WORKLOAD_H_
