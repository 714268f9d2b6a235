#include "server/engine/state/page_table.h"

#include <gtest/gtest.h>

#include <map>
#include <memory>
#include <optional>
#include <random>
#include <vector>

namespace firmlog::test {
namespace {

// Each page is known by one byte.
using Marks = std::vector<char>;

Marks MarksOf(const engine::SharedPages& pages) {
  Marks marks;
  for (const auto& page : pages) marks.push_back(page->bytes[64]);
  return marks;
}

TEST(PageTableTest, WhatWasFrozenOrSharedStaysAsItWas) {
  std::mt19937 random(1);
  engine::PageTable table;
  Marks now;
  Marks saved;
  std::optional<std::pair<engine::PageTable::Changes, Marks>> frozen;
  std::map<int, std::pair<engine::PageTable::Image, Marks>> images;
  for (int step = 0; step < 30'000; ++step) {
    const auto mark = static_cast<char>(random());
    const size_t id = random() % (now.size() + 1);
    const size_t choice = random() % 200;
    if (id == now.size() || choice < 20) {
      auto page = std::make_shared<pmem::Page>();
      page->bytes[64] = mark;
      const size_t place = choice < 6 ? now.size() : id;
      table.Put(place, std::move(page));
      now.resize(table.size());
      now[place] = mark;
    } else if (choice == 20) {
      auto& [image, expected] = images[step % 3];
      ASSERT_EQ(MarksOf(image.Pages()), expected);
      images[step % 3] = {table.Share(), now};
    } else if (choice == 21 && !frozen.has_value()) {
      frozen.emplace(table.Freeze(), now);
    } else if (choice == 21) {
      saved.resize(frozen->second.size());
      for (const pmem::PageChange& change : frozen->first.InOrder()) {
        ASSERT_NE(change.dirty_lines & 2, 0);
        saved.at(change.id) = change.page->bytes[64];
      }
      ASSERT_EQ(saved, frozen->second);
      table.Thaw();
      frozen.reset();
    } else {
      table.Edit(id, 2).bytes[64] = now[id] = mark;
    }
  }
  EXPECT_GT(now.size(), 600);
  EXPECT_EQ(MarksOf(table.Share().Pages()), now);
}

}  // namespace
}  // namespace firmlog::test
