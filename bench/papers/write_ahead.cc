// The mean and the tail of one thread's durable appends, by size, for each way
// to write a log in Intel's article. Every round has a new file.

#include <fcntl.h>
#include <libpmem.h>
#include <libpmemblk.h>
#include <libpmemlog.h>
#include <libpmemobj.h>
#include <unistd.h>

#include <cstdlib>
#include <functional>
#include <memory>
#include <numeric>
#include <vector>

#include "bench/papers/experiments.h"
#include "bench/papers/journal.h"

namespace firmlog::bench {
namespace {

// One round of one way.
struct Appends {
  size_t bytes() const { return count * size; }
  // With room for what the libraries keep for themselves.
  size_t pool_bytes() const { return bytes() + bytes() / 16 + (17 << 20); }

  // `append` gets each payload, and its offset among them all.
  template <typename Append>
  void Time(Append append) const {
    for (size_t i = 0; i < count; ++i) {
      const std::string_view payload = Payload(i, size);
      nanos[i] = NanosEach(1, [&] { append(payload, i * size); });
    }
  }

  void Verify(std::string_view stored) const {
    Require(stored.size() == bytes(), "a log has the wrong length");
    for (size_t i = 0; i < count; ++i) {
      Require(stored.substr(i * size, size) == Payload(i, size),
              "a log changed an entry");
    }
  }

  std::string path;  // Nothing has it yet.
  size_t count = 0;
  size_t size = 0;
  std::span<double> nanos;
};

struct Way {
  std::string panel;
  std::string name;
  std::function<void(const Appends&)> run;
};

// The rounds are pooled, since the tail needs every sample.
void MeasureWays(const Plan& plan, const std::string& directory, size_t count,
                 const std::vector<Way>& ways) {
  const std::string path = directory + "/log";
  for (size_t size = 64; size <= 4096; size *= 2) {
    std::vector nanos(ways.size(), std::vector<double>(plan.rounds * count));
    for (int round = 0; round < plan.rounds; ++round) {
      for (size_t i = 0; i < ways.size(); ++i) {
        ways[i].run({path, count, size, {&nanos[i][round * count], count}});
        RequireCall(unlink(path.c_str()) == 0, "remove " + path);
      }
    }
    for (size_t i = 0; i < ways.size(); ++i) {
      std::vector<double>& all = nanos[i];
      Report("Mean" + ways[i].panel, ways[i].name, size,
             std::reduce(all.begin(), all.end()) / all.size());
      const auto tail = all.end() - 1 - all.size() / 10'000;
      std::nth_element(all.begin(), tail, all.end());
      Report("p99.99" + ways[i].panel, ways[i].name, size, *tail);
    }
  }
}

void AppendToFile(const Appends& appends, const pmem::UniqueFd& file) {
  RequireCall(fsync(file.get()) == 0, "sync a file");
  appends.Time([&](std::string_view payload, size_t /*offset*/) {
    RequireCall(write(file.get(), payload.data(), payload.size()) ==
                        std::ssize(payload) &&
                    fdatasync(file.get()) == 0,
                "append to a file");
  });
  std::string stored(appends.bytes(), '\0');
  posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED);
  RequireCall(
      pread(file.get(), stored.data(), stored.size(), 0) == std::ssize(stored),
      "read a file back");
  appends.Verify(stored);
}

pmem::UniqueFd NewAllocatedFile(const std::string& path, size_t bytes) {
  pmem::UniqueFd file = NewFile(path);
  RequireCall(fallocate(file.get(), 0, 0, bytes) == 0, "allocate " + path);
  return file;
}

void AppendToJournal(pmem::Medium& medium, const Appends& appends) {
  Journal journal(medium, appends.path, appends.count, appends.size);
  appends.Time([&](std::string_view payload, size_t /*offset*/) {
    journal.Append(payload);
    journal.Commit();
  });
  journal.Verify(appends.count, appends.size);
}

template <typename Pool>
auto OwnPool(Pool* pool, void (*close)(Pool*), const char* (*error)()) {
  Require(pool != nullptr, error());
  return std::unique_ptr<Pool, void (*)(Pool*)>(pool, close);
}

void AppendWithPmemblk(const Appends& appends, int prefault) {
  RequireCall(pmemblk_ctl_set(nullptr, "prefault.at_create", &prefault) == 0,
              "configure libpmemblk");
  const auto own = [](PMEMblkpool* pool) {
    return OwnPool(pool, pmemblk_close, pmemblk_errormsg);
  };
  const char* const path = appends.path.c_str();
  // No block takes less than 512 bytes.
  auto pool = own(pmemblk_create(
      path, appends.size, appends.pool_bytes() + appends.count * 512, 0600));
  appends.Time([&](std::string_view payload, size_t offset) {
    RequireCall(
        pmemblk_write(pool.get(), payload.data(), offset / appends.size) == 0,
        "write with libpmemblk");
  });
  pool.reset();
  pool = own(pmemblk_open(path, appends.size));
  std::string stored(appends.bytes(), '\0');
  for (size_t i = 0; i < appends.count; ++i) {
    RequireCall(pmemblk_read(pool.get(), &stored[i * appends.size], i) == 0,
                "read with libpmemblk");
  }
  appends.Verify(stored);
}

void AppendWithPmemlog(const Appends& appends, int prefault) {
  RequireCall(pmemlog_ctl_set(nullptr, "prefault.at_create", &prefault) == 0,
              "configure libpmemlog");
  const auto own = [](PMEMlogpool* pool) {
    return OwnPool(pool, pmemlog_close, pmemlog_errormsg);
  };
  const char* const path = appends.path.c_str();
  auto pool = own(pmemlog_create(path, appends.pool_bytes(), 0600));
  appends.Time([&](std::string_view payload, size_t /*offset*/) {
    RequireCall(pmemlog_append(pool.get(), payload.data(), payload.size()) == 0,
                "append with libpmemlog");
  });
  pool.reset();
  pool = own(pmemlog_open(path));
  std::string_view stored;
  pmemlog_walk(
      pool.get(), 0,
      [](const void* data, size_t size, void* out) {
        *static_cast<std::string_view*>(out) = {static_cast<const char*>(data),
                                                size};
        return 0;
      },
      &stored);
  appends.Verify(stored);
}

// The watermark is a persistent pointer in the root object.
void AppendWithPmemobj(const Appends& appends, int prefault) {
  struct Root {
    PMEMoid data;
    PMEMoid end;
  };
  RequireCall(pmemobj_ctl_set(nullptr, "prefault.at_create", &prefault) == 0,
              "configure libpmemobj");
  const auto own = [](PMEMobjpool* pool) {
    return OwnPool(pool, pmemobj_close, pmemobj_errormsg);
  };
  const char* const path = appends.path.c_str();
  auto pool = own(pmemobj_create(path, "log", appends.pool_bytes(), 0600));
  const auto find_root = [&] {
    void* const root = pmemobj_direct(pmemobj_root(pool.get(), sizeof(Root)));
    RequireCall(root != nullptr, "get libpmemobj's root");
    return static_cast<Root*>(root);
  };
  // The allocator does not align to a line, and the other ways do.
  const auto first_line = [](const Root* root) {
    return static_cast<char*>(pmemobj_direct(
        {root->data.pool_uuid_lo, pmem::AlignUp(root->data.off, kLineBytes)}));
  };
  Root* root = find_root();
  RequireCall(
      pmemobj_alloc(pool.get(), &root->data, appends.bytes() + 2 * kLineBytes,
                    0, nullptr, nullptr) == 0,
      "allocate with libpmemobj");
  char* const data = first_line(root);
  root->end = pmemobj_oid(data);
  pmemobj_persist(pool.get(), &root->end, sizeof(root->end));
  appends.Time([&](std::string_view payload, size_t offset) {
    pmemobj_memcpy(pool.get(), data + offset, payload.data(), payload.size(),
                   PMEMOBJ_F_MEM_NONTEMPORAL);
    root->end.off = pmemobj_oid(data + offset + payload.size()).off;
    pmemobj_persist(pool.get(), &root->end.off, sizeof(root->end.off));
  });
  pool.reset();
  pool = own(pmemobj_open(path, "log"));
  root = find_root();
  appends.Verify(
      {first_line(root), static_cast<char*>(pmemobj_direct(root->end))});
}

// The watermark is an offset in the first line.
void AppendWithPmem(const Plan& plan, const Appends& appends, bool prefault) {
  const size_t bytes = kLineBytes + appends.bytes();
  const pmem::UniqueFd file = NewAllocatedFile(appends.path, bytes);
  pmem::Mapping mapping = MapFile(plan, file.get(), bytes);
  char* const base = mapping.data();
  for (size_t at = 0; prefault && at < bytes; at += pmem::kBlockBytes) {
    base[at] = 0;
  }
  appends.Time([&](std::string_view payload, size_t offset) {
    pmem_memcpy(base + kLineBytes + offset, payload.data(), payload.size(),
                PMEM_F_MEM_NONTEMPORAL);
    pmem::Store(offset + payload.size(), base);
    pmem_persist(base, sizeof(size_t));
  });
  mapping = MapFile(plan, file.get(), bytes);
  appends.Verify(
      {mapping.data() + kLineBytes, pmem::Load<size_t>(mapping.data())});
}

}  // namespace

void MeasureFiles(const Plan& plan) {
  const auto block =
      Must(pmem::OpenMedium(pmem::MediumKind::kBlock, plan.disk));
  MeasureWays(plan, plan.disk, plan.Count(2000),
              {{"", "Growing",
                [](const Appends& a) { AppendToFile(a, NewFile(a.path)); }},
               {"", "Fallocated",
                [](const Appends& a) {
                  AppendToFile(a, NewAllocatedFile(a.path, a.bytes()));
                }},
               {"", "Pre-written",
                [](const Appends& a) {
                  AppendToFile(a, NewWrittenFile(a.path, a.bytes()));
                }},
               {"", "firmlog's journal",
                [&](const Appends& a) { AppendToJournal(*block, a); }}});
}

void MeasurePmdk(const Plan& plan) {
  // Or the libraries would call msync on tmpfs, in place of flush and fence.
  setenv("PMEM_IS_PMEM_FORCE", "1", 1);
  Require(pmem_is_pmem(&plan, 1) != 0, "libpmem ignored PMEM_IS_PMEM_FORCE");
  std::vector<Way> ways;
  for (const int prefault : {1, 0}) {
    const auto add = [&](const char* name, auto append) {
      ways.push_back({prefault != 0 ? ", pre-faulted" : ", not pre-faulted",
                      name, [=](const Appends& a) { append(a, prefault); }});
    };
    add("libpmemblk", AppendWithPmemblk);
    add("libpmemlog", AppendWithPmemlog);
    add("libpmemobj", AppendWithPmemobj);
    add("libpmem",
        [&](const Appends& a, bool touch) { AppendWithPmem(plan, a, touch); });
  }
  ways.push_back({", pre-faulted", "firmlog's journal",
                  [&](const Appends& a) { AppendToJournal(*plan.medium, a); }});
  MeasureWays(plan, plan.memory, plan.Count(20'000), ways);
}

}  // namespace firmlog::bench
