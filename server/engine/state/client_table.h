// What each client has stored lately, so that its retries are recognized.

#ifndef FIRMLOG_SERVER_ENGINE_STATE_CLIENT_TABLE_H_
#define FIRMLOG_SERVER_ENGINE_STATE_CLIENT_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <list>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "server/engine/format/entry_format.h"
#include "server/engine/format/rows.h"
#include "server/engine/state/row_heap.h"

namespace firmlog::engine {

// No caller has this id. While the table has it, receipts may have been lost.
inline constexpr ClientId kEveryClient{};

// A client's receipts fill its rows in order. One that waits for each answer
// keeps writing to its only row. One thread.
class ClientTable {
 public:
  struct Client {
    ClientId id;
    absl::InlinedVector<RowRef, 4> rows;  // Oldest first.
    size_t batches = 0;                   // In those.
    uint64_t last_number = 0;             // As the newest says.
    uint64_t last_use = 0;
  };

  // `heap` must outlive it.
  explicit ClientTable(RowHeap& heap);

  // Null if it is new or forgotten.
  const Client* Find(const ClientId& id) const {
    if (!by_use_.empty() && by_use_.back().id == id) return &by_use_.back();
    const auto found = by_id_.find(id);
    return found == by_id_.end() ? nullptr : &*found->second;
  }
  const ClientRow& Newest(const Client& client) const {
    return heap_.Get<ClientRow>(client.rows.back());
  }
  // Empty if that batch was not stored, or is below the floor.
  std::vector<Receipt> ReceiptsOf(const Client& client, uint64_t number) const;

  // Whether Record() may be given an entry with this stamp.
  bool Fits(const BatchStamp& stamp) const;
  // No more rows than this would be added.
  size_t NewRowsFor(const AtomicEntry& entry) const;
  void Record(const AtomicEntry& entry);
  void Forget(const ClientId& id);

  size_t size() const { return by_id_.size(); }
  uint64_t rows() const { return rows_; }
  // A row counts against the first log of the batch that needed it. If that has
  // no records, it counts against that log's readers, and all readers too.
  static uint64_t AccountOf(const AtomicEntry& entry);
  static bool IsOfReaders(uint64_t account) {
    return account > kMaxStoredNumber;
  }
  uint64_t RowsIn(uint64_t account) const;
  uint64_t readers_rows() const { return readers_rows_; }

  // A clock that ticks at each Record(). It starts again with the daemon.
  uint64_t uses() const { return uses_; }
  // The ids, end to end, of at most `limit` that were last used by then.
  std::string IdleSince(uint64_t use, size_t limit) const;

 private:
  Client& Use(const ClientId& id);
  // Frees the rows that are no longer needed, and returns the new floor.
  uint64_t Shed(Client& client, uint64_t floor);
  ClientRow& AddRow(Client& client, uint64_t account);
  void FreeRow(RowRef row);
  void Count(uint64_t account, int change);

  RowHeap& heap_;
  std::list<Client> by_use_;  // The latest is last.
  absl::flat_hash_map<ClientId, std::list<Client>::iterator> by_id_;
  absl::flat_hash_map<uint64_t, uint64_t> rows_by_account_;
  uint64_t rows_ = 0;
  uint64_t readers_rows_ = 0;
  uint64_t uses_ = 0;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_STATE_CLIENT_TABLE_H_
