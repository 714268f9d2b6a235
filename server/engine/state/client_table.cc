#include "server/engine/state/client_table.h"

#include <algorithm>

#include "firmlog/limits.h"

namespace firmlog::engine {
namespace {

size_t BatchesIn(const ClientRow& row) {
  return std::ranges::count(row.used(), 0, &Receipt::part);
}

size_t ReceiptsFor(const AtomicEntry& entry) {
  return std::max<size_t>(entry.appends.size(), entry.cursors.empty() ? 0 : 1);
}

}  // namespace

ClientTable::ClientTable(RowHeap& heap) : heap_(heap) {
  heap_.ForEach(kClientRow, [this](RowRef ref) {
    const ClientRow& row = heap_.Get<ClientRow>(ref);
    Client& client = Use(row.client);
    client.rows.push_back(ref);
    client.batches += BatchesIn(row);
    client.last_number = std::max(client.last_number, row.last_number);
    Count(row.account, 1);
  });
  for (Client& client : by_use_) {
    std::ranges::sort(client.rows, {}, [this](RowRef ref) {
      return heap_.Get<ClientRow>(ref).serial;
    });
  }
}

ClientTable::Client& ClientTable::Use(const ClientId& id) {
  if (by_use_.empty() || by_use_.back().id != id) {
    const auto [place, is_new] = by_id_.try_emplace(id);
    if (is_new) {
      place->second = by_use_.emplace(by_use_.end());
      place->second->id = id;
    } else {
      by_use_.splice(by_use_.end(), by_use_, place->second);
    }
  }
  by_use_.back().last_use = ++uses_;
  return by_use_.back();
}

std::vector<Receipt> ClientTable::ReceiptsOf(const Client& client,
                                             uint64_t number) const {
  std::vector<Receipt> found;
  for (const auto* ref = std::ranges::partition_point(
           client.rows,
           [&](RowRef row) {
             return heap_.Get<ClientRow>(row).IsBelow(number);
           });
       ref != client.rows.end(); ++ref) {
    for (const Receipt& receipt : heap_.Get<ClientRow>(*ref).used()) {
      if (receipt.number > number) return found;
      if (receipt.number == number) found.push_back(receipt);
    }
  }
  return found;
}

bool ClientTable::Fits(const BatchStamp& stamp) const {
  const Client* const client = Find(stamp.client);
  return stamp.number > (client == nullptr ? 0 : client->last_number) &&
         stamp.number < kMaxStoredNumber &&
         stamp.answered_below <= stamp.number;
}

size_t ClientTable::NewRowsFor(const AtomicEntry& entry) const {
  const BatchStamp& stamp = entry.fields.stamp;
  const Client* const client = Find(stamp.client);
  size_t receipts = ReceiptsFor(entry);
  if (client == nullptr) {
    receipts = std::max<size_t>(receipts, 1);
  } else {
    const ClientRow& row = Newest(*client);
    const size_t kept = row.IsBelow(stamp.answered_below) ? 0 : row.count;
    receipts -= std::min(receipts, kReceiptsInRow - kept);
  }
  return (receipts + kReceiptsInRow - 1) / kReceiptsInRow;
}

[[gnu::flatten]] void ClientTable::Record(const AtomicEntry& entry) {
  const BatchStamp& stamp = entry.fields.stamp;
  Client& client = Use(stamp.client);
  if (client.rows.empty()) AddRow(client, AccountOf(entry));
  ClientRow* row = &heap_.Edit<ClientRow>(client.rows.back());
  uint64_t floor = std::max(row->floor, stamp.answered_below);
  if (client.rows.size() > 1) floor = Shed(client, floor);
  if (row->IsBelow(floor)) client.batches = row->count = 0;

  const size_t receipts = ReceiptsFor(entry);
  for (uint32_t part = 0; part < receipts; ++part) {
    if (row->count == kReceiptsInRow) row = &AddRow(client, AccountOf(entry));
    Receipt& receipt = row->receipts[row->count++];
    receipt = {.number = stamp.number,
               .checksum = entry.fields.checksum,
               .part = part};
    if (entry.appends.empty()) break;
    const AppendFields& append = entry.appends[part].fields;
    receipt.log_id = append.log_id;
    receipt.first_lsn = append.first_lsn;
    receipt.time = append.time;
  }
  client.batches += receipts == 0 ? 0 : 1;
  client.last_number = row->last_number = stamp.number;
  row->floor = floor;
}

[[gnu::noinline]] uint64_t ClientTable::Shed(Client& client, uint64_t floor) {
  auto* kept = client.rows.begin();
  for (; kept + 1 != client.rows.end(); ++kept) {
    const ClientRow& row = heap_.Get<ClientRow>(*kept);
    if (!row.IsBelow(floor)) {
      if (client.batches < kClientWindowBatches + kReceiptsInRow) break;
      floor = row.used().back().number + 1;
    }
    client.batches -= BatchesIn(row);
    FreeRow(*kept);
  }
  client.rows.erase(client.rows.begin(), kept);
  return floor;
}

[[gnu::noinline]] ClientRow& ClientTable::AddRow(Client& client,
                                                 uint64_t account) {
  const uint64_t serial = client.rows.empty() ? 1 : Newest(client).serial + 1;
  client.rows.push_back(heap_.Allocate(kClientRow, sizeof(ClientRow)));
  ClientRow& row = heap_.Edit<ClientRow>(client.rows.back());
  row.serial = serial;
  row.client = client.id;
  row.account = account;
  Count(account, 1);
  return row;
}

void ClientTable::FreeRow(RowRef row) {
  Count(heap_.Get<ClientRow>(row).account, -1);
  heap_.Free(row);
}

void ClientTable::Count(uint64_t account, int change) {
  rows_ += change;
  if (IsOfReaders(account)) readers_rows_ += change;
  const auto place = rows_by_account_.try_emplace(account).first;
  place->second += change;
  if (place->second == 0) rows_by_account_.erase(place);
}

void ClientTable::Forget(const ClientId& id) {
  const auto found = by_id_.find(id);
  if (found == by_id_.end()) return;
  for (const RowRef row : found->second->rows) FreeRow(row);
  by_use_.erase(found->second);
  by_id_.erase(found);
}

uint64_t ClientTable::AccountOf(const AtomicEntry& entry) {
  if (!entry.appends.empty()) return entry.appends[0].fields.log_id;
  return entry.cursors.empty() ? UINT64_MAX : ~entry.cursors[0].log_id;
}

uint64_t ClientTable::RowsIn(uint64_t account) const {
  const auto found = rows_by_account_.find(account);
  return found == rows_by_account_.end() ? 0 : found->second;
}

std::string ClientTable::IdleSince(uint64_t use, size_t limit) const {
  std::string ids;
  for (const Client& client : by_use_) {
    if (client.last_use > use || limit-- == 0) break;
    ids += pmem::BytesOf(client.id);
  }
  return ids;
}

}  // namespace firmlog::engine
