// Object storage in memory, which can fail at any call.

#ifndef FIRMLOG_TESTS_ENGINE_SIMULATED_BUCKET_H_
#define FIRMLOG_TESTS_ENGINE_SIMULATED_BUCKET_H_

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "server/engine/base/object_store.h"
#include "server/engine/base/options.h"

namespace firmlog::test {

// One thread. It must outlive its clients.
struct SimulatedBucket {
  enum class Call : uint8_t { kPut, kGet, kDelete, kList };
  enum class Verdict : uint8_t {
    kProceed,
    kFailBefore,
    kFailAfter,  // The answer is lost.
    kIgnore,     // A put or a delete is answered, and not done.
  };
  static constexpr size_t kPageNames = 3;

  // Local copies go at once, and objects at the next pass.
  engine::TierOptions Options() {
    return {.url = "s3://bucket/prefix",
            .keep_local = {},
            .delete_after = {},
            .connect = [this](const std::string&) {
              return std::make_unique<Client>(*this);
            }};
  }

  std::map<std::string, std::string> objects;
  std::map<std::string, std::string> claims;  // They are not among those.
  uint64_t gets = 0;                          // Of `objects`.
  std::function<Verdict(Call)> hook = [](Call) { return Verdict::kProceed; };

 private:
  class Client final : public engine::ObjectStore {
   public:
    explicit Client(SimulatedBucket& bucket) : bucket_(bucket) {}

    absl::Status Put(std::string_view name, std::string_view bytes) override {
      return Change(Call::kPut,
                    [&] { ShelfOf(name)[std::string(name)] = bytes; });
    }
    absl::Status Copy(std::string_view from, std::string_view to) override {
      const auto found = bucket_.objects.find(std::string(from));
      return found == bucket_.objects.end() ? absl::NotFoundError("no such key")
                                            : Put(to, found->second);
    }
    absl::StatusOr<std::string> Get(std::string_view name, uint64_t offset,
                                    size_t size) override {
      if (!Answers(Call::kGet)) return Down();
      const auto& shelf = ShelfOf(name);
      bucket_.gets += &shelf == &bucket_.objects ? 1 : 0;
      const auto found = shelf.find(std::string(name));
      if (found == shelf.end()) return absl::NotFoundError("no such key");
      return found->second.substr(std::min(offset, found->second.size()), size);
    }
    absl::Status Delete(std::string_view name) override {
      return Change(Call::kDelete,
                    [&] { bucket_.objects.erase(std::string(name)); });
    }
    absl::StatusOr<Page> List(std::string_view prefix,
                              std::string_view after) override {
      if (!Answers(Call::kList)) return Down();
      Page page;
      for (auto next = bucket_.objects.upper_bound(
               std::string(std::max(prefix, after)));
           next != bucket_.objects.end() && next->first.starts_with(prefix) &&
           !page.has_more;
           ++next) {
        page.has_more = page.names.size() == kPageNames;
        if (!page.has_more) page.names.push_back(next->first);
      }
      return page;
    }
    void Cancel() override {}

   private:
    static absl::Status Down() {
      return absl::UnavailableError("the bucket is down");
    }
    std::map<std::string, std::string>& ShelfOf(std::string_view name) const {
      return name.ends_with("/claim") ? bucket_.claims : bucket_.objects;
    }
    bool Answers(Call call) const {
      const Verdict verdict = bucket_.hook(call);
      return verdict == Verdict::kProceed || verdict == Verdict::kIgnore;
    }
    absl::Status Change(Call call, const std::function<void()>& change) const {
      const Verdict verdict = bucket_.hook(call);
      if (verdict == Verdict::kProceed || verdict == Verdict::kFailAfter)
        change();
      return verdict == Verdict::kProceed || verdict == Verdict::kIgnore
                 ? absl::OkStatus()
                 : Down();
    }

    SimulatedBucket& bucket_;
  };
};

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_ENGINE_SIMULATED_BUCKET_H_
