#include "bench/papers/power_loss.h"

#include <cstdio>
#include <cstring>
#include <utility>

#include "bench/papers/harness.h"

namespace firmlog::bench {

PowerLoss::PowerLoss(const Model& model, int skipped_barrier)
    : model_(model),
      skipped_barrier_(skipped_barrier),
      memory_(model.bytes),
      image_(model.bytes),
      durable_(memory_.size(), '\0') {
  memory_.Clear();
}

void PowerLoss::Check(const std::string& name, const Model& model,
                      const std::function<void(PowerLoss&)>& workload) {
  for (int skipped = 0; skipped <= model.barriers; ++skipped) {
    PowerLoss cpu(model, skipped);
    workload(cpu);
    Require(cpu.recovered_ == (skipped == 0),
            skipped == 0
                ? name + " does not survive a power loss"
                : name + " does not need barrier " + std::to_string(skipped));
  }
  std::printf("%s recovers, and needs its barriers: %d\n", name.c_str(),
              model.barriers);
}

void PowerLoss::Run(const std::function<void()>& operation, Recovers recovers) {
  recovers_ = std::move(recovers);
  barriers_ = 0;
  operation();
  Require(barriers_ == model_.barriers, "the count of barriers is wrong");
  LosePower(true);
}

void PowerLoss::WriteBack(void* from, size_t size) {
  const size_t begin = static_cast<char*>(from) - memory_.data();
  FIRMLOG_CHECK(begin + size <= memory_.size());
  for (size_t line = pmem::AlignDown(begin, kLineBytes); line < begin + size;
       line += kLineBytes) {
    unfenced_lines_[line] = memory_.view().substr(line, kLineBytes);
  }
}

void PowerLoss::Stream(void* to, const void* from, size_t size) {
  std::memcpy(to, from, size);
  WriteBack(to, size);
}

void PowerLoss::Fence() {
  if (++barriers_ == skipped_barrier_) return;
  LosePower(false);
  for (const auto& [line, bytes] : unfenced_lines_) {
    durable_.replace(line, kLineBytes, bytes);
  }
  unfenced_lines_.clear();
}

void PowerLoss::LosePower(bool returned) {
  constexpr int kImages = 12;
  for (int i = 0; i < kImages && recovered_; ++i) {
    pmem::StoreBytes(durable_, image_.data());
    for (size_t line = 0; line < image_.size(); line += kLineBytes) {
      char* const kept = image_.data() + line;
      const char* const cached = memory_.data() + line;
      if (std::memcmp(kept, cached, kLineBytes) == 0) continue;
      // None of the line, about half of it, or all.
      const unsigned halves = random_() % 3;
      for (size_t at = 0; at < kLineBytes; at += model_.atomic_bytes) {
        if (random_() % 2 < halves) {
          std::memcpy(kept + at, cached + at, model_.atomic_bytes);
        }
      }
    }
    recovered_ = recovers_(image_.span(), returned);
  }
}

}  // namespace firmlog::bench
