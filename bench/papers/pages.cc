// Flushing 16 KiB pages from DRAM, by how many of their lines are dirty: van
// Renen et al., section 3.2. Each store borrows zeroed memory, which holds
// pages of zeros.

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "bench/papers/experiments.h"
#include "bench/papers/power_loss.h"

namespace firmlog::bench {
namespace {

constexpr size_t kPageLines = 256;

struct alignas(kLineBytes) Line {
  std::array<uint64_t, kLineBytes / 8> words;
};
using PageImage = std::array<Line, kPageLines>;

struct DirtyPage {
  uint32_t id = 0;
  const PageImage* image = nullptr;
  std::vector<uint8_t> lines;  // Ascending.
};

// Enough for either store.
size_t PageStoreBytes(size_t pages) {
  return (pages + 2) * (sizeof(PageImage) + kLineBytes);
}

// Writes the page to the spare slot, and then gives that a higher version. With
// `kOnlyDirty`, DRAM lacks the clean lines, and they come from the old slot.
template <bool kOnlyDirty>
class CopyOnWritePages {
 public:
  // Recovers, or gives the pages of a new store their slots.
  CopyOnWritePages(std::span<char> memory, size_t pages) : current_(pages) {
    const std::span slots(reinterpret_cast<Slot*>(memory.data()), pages + 1);
    if (slots[0].version == 0) {
      for (size_t id = 0; id < pages; ++id) slots[id] = {id, 1};
    }
    for (Slot& slot : slots) {
      Slot* stale = &slot;
      Slot*& latest = current_[slot.id];
      if (latest == nullptr || slot.version > latest->version) {
        std::swap(stale, latest);
      }
      if (stale != nullptr) spare_ = stale;
    }
  }

  template <typename Cpu>
  void Flush(Cpu& cpu, const DirtyPage& page) {
    Slot& slot = *spare_;
    const Slot& old = *current_[page.id];
    if constexpr (kOnlyDirty) {
      auto dirty = page.lines.begin();
      for (size_t i = 0; i < kPageLines; ++i) {
        const bool is_dirty = dirty != page.lines.end() && *dirty == i;
        dirty += is_dirty;
        cpu.Stream(&slot.image[i], &(is_dirty ? *page.image : old.image)[i],
                   kLineBytes);
      }
    } else {
      cpu.Stream(&slot.image, page.image, sizeof(PageImage));
    }
    cpu.Fence();
    // In this order, or the slot could pass for the latest of its former page.
    slot.id = page.id;
    cpu.Order();
    slot.version = old.version + 1;
    Persist(cpu, &slot, kLineBytes);
    std::swap(spare_, current_[page.id]);
  }

  const PageImage& Read(size_t id) const { return current_[id]->image; }

 private:
  struct Slot {
    uint64_t id;
    uint64_t version;
    PageImage image;
  };

  std::vector<Slot*> current_;
  Slot* spare_ = nullptr;
};

// Logs the dirty lines, and then writes them in place.
class MicroLogPages {
 public:
  // Recovers.
  MicroLogPages(std::span<char> memory, size_t pages)
      : log_(*reinterpret_cast<Log*>(memory.data())),
        pages_(reinterpret_cast<PageImage*>(&log_ + 1), pages) {
    if (log_.id_plus_one == 0) return;
    for (size_t i = 0; i < log_.count; ++i) {
      pages_[log_.id_plus_one - 1][log_.places[i]] = log_.lines[i];
    }
  }

  template <typename Cpu>
  void Flush(Cpu& cpu, const DirtyPage& page) {
    log_.id_plus_one = 0;
    Persist(cpu, &log_.id_plus_one, 8);

    log_.count = page.lines.size();
    std::ranges::copy(page.lines, log_.places.begin());
    cpu.WriteBack(&log_.count, 8 + page.lines.size());
    for (size_t i = 0; i < page.lines.size(); ++i) {
      cpu.Stream(&log_.lines[i], &(*page.image)[page.lines[i]], kLineBytes);
    }
    cpu.Fence();

    log_.id_plus_one = page.id + 1;
    Persist(cpu, &log_.id_plus_one, 8);

    for (const uint8_t line : page.lines) {
      cpu.Stream(&pages_[page.id][line], &(*page.image)[line], kLineBytes);
    }
    cpu.Fence();
  }

  const PageImage& Read(size_t id) const { return pages_[id]; }

 private:
  struct Log {
    uint64_t id_plus_one;  // 0 if the log is not valid.
    alignas(kLineBytes) uint64_t count;
    std::array<uint8_t, kPageLines> places;
    PageImage lines;
  };

  Log& log_;
  std::span<PageImage> pages_;
};

// The pages in DRAM.
class BufferPool {
 public:
  explicit BufferPool(size_t pages) : images_(pages) {
    std::iota(places_.begin(), places_.end(), 0);
  }

  // Changes `lines` random lines.
  DirtyPage Change(uint32_t id, size_t lines) {
    for (size_t i = 0; i < lines; ++i) {
      std::swap(places_[i], places_[i + random_() % (kPageLines - i)]);
      images_[id][places_[i]].words.fill(random_());
    }
    DirtyPage page{id, &images_[id], {places_.data(), places_.data() + lines}};
    std::ranges::sort(page.lines);
    return page;
  }

  // The same for every page, in a random order.
  std::vector<DirtyPage> ChangeAll(size_t lines) {
    std::vector<DirtyPage> pages(images_.size());
    for (uint32_t id = 0; id < pages.size(); ++id)
      pages[id] = Change(id, lines);
    std::ranges::shuffle(pages, random_);
    return pages;
  }

  template <typename Store>
  bool IsIn(const Store& store) const {
    for (size_t id = 0; id < images_.size(); ++id) {
      if (std::memcmp(&store.Read(id), &images_[id], sizeof(PageImage)) != 0) {
        return false;
      }
    }
    return true;
  }

 private:
  std::vector<PageImage> images_;
  std::array<uint8_t, kPageLines> places_;
  std::minstd_rand random_{1};
};

template <typename Store>
class PageFlusher {
 public:
  PageFlusher(const Plan& plan, size_t pages)
      : pages_(pages), arena_(plan, PageStoreBytes(pages)), pool_(pages) {}

  double Time(size_t lines) {
    const std::vector<DirtyPage> changed = pool_.ChangeAll(lines);
    RealCpu cpu;
    const double nanos = NanosEach(pages_, [&] {
      for (const DirtyPage& page : changed) store_.Flush(cpu, page);
    });
    Require(pool_.IsIn(Store(arena_.span(), pages_)), "a page is wrong");
    return nanos;
  }

 private:
  const size_t pages_;
  const Arena arena_;
  BufferPool pool_;
  Store store_{arena_.span(), pages_};
};

template <typename Store>
void FlushThroughPowerLosses(PowerLoss& cpu, size_t pages) {
  Store store(cpu.memory(), pages);
  cpu.Settle();
  BufferPool pool(pages);
  for (size_t i = 0; i < 24; ++i) {
    const BufferPool before = pool;
    const DirtyPage page =
        pool.Change(Mix(i) % pages, i == 9 ? kPageLines : 1 + i % 5);
    cpu.Run([&] { store.Flush(cpu, page); },
            [&](std::span<char> image, bool returned) {
              const Store found(image, pages);
              return pool.IsIn(found) || (!returned && before.IsIn(found));
            });
  }
}

template <typename Store>
void CheckPageStore(const char* name, int barriers) {
  constexpr size_t kPages = 3;
  PowerLoss::Check(
      name, {PageStoreBytes(kPages), kLineBytes, barriers},
      [](PowerLoss& cpu) { FlushThroughPowerLosses<Store>(cpu, kPages); });
}

}  // namespace

void MeasurePages(const Plan& plan) {
  const size_t pages = plan.Count(4096);
  PageFlusher<CopyOnWritePages<false>> whole(plan, pages);
  PageFlusher<CopyOnWritePages<true>> partial(plan, pages);
  PageFlusher<MicroLogPages> logged(plan, pages);
  for (int round = 0; round < plan.rounds; ++round) {
    for (const size_t lines :
         {1, 2, 4, 8, 12, 16, 20, 24, 28, 32, 40, 48, 64, 96, 128, 256}) {
      Report("Flush", "Copy-on-write", lines, whole.Time(lines));
      Report("Flush", "Copy-on-write, dirty lines only in DRAM", lines,
             partial.Time(lines));
      Report("Flush", "Micro-log", lines, logged.Time(lines));
    }
  }
}

void CheckPages() {
  CheckPageStore<CopyOnWritePages<false>>("Copy-on-write of pages", 2);
  CheckPageStore<CopyOnWritePages<true>>("Copy-on-write of dirty lines", 2);
  CheckPageStore<MicroLogPages>("Micro-log", 4);
}

}  // namespace firmlog::bench
