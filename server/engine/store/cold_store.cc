#include "server/engine/store/cold_store.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "common/long_waits.h"
#include "firmlog/error.h"
#include "pmem/check.h"
#include "server/engine/base/errors.h"
#include "server/engine/format/object_names.h"

namespace firmlog::engine {
namespace {

constexpr size_t kFetchAheadBytes = size_t{2} << 20;
constexpr size_t kMaxWantedChunks = 256;
constexpr char kBeingFetched[] =
    "the records are being fetched from the bucket: try again";

std::string KeyOfChunk(const ChunkTable& stub, size_t index) {
  return absl::StrCat(stub.object, " ", index);
}

}  // namespace

bool IsBeingFetched(const absl::Status& status) {
  return status.message() == kBeingFetched;
}

absl::StatusOr<ObjectStore*> ColdStore::Client(const std::string& endpoint) {
  const std::lock_guard lock(mutex_);
  if (cancelled_) return Stopped();
  const std::string chosen = options_.endpoint.value_or(endpoint);
  if (!clients_.contains(chosen)) {
    FIRMLOG_ASSIGN_OR_RETURN(auto client, options_.connect(chosen));
    clients_[chosen] = std::move(client);
  }
  return clients_[chosen].get();
}

ColdStore::Chunk ColdStore::Get(const Table& stub, size_t index, bool ahead) {
  const std::string key = KeyOfChunk(*stub, index);
  const std::optional<Chunk> known = chunks_.Find(key);
  if (known.has_value() && known->ok()) return *known;
  LongWaits* const waits = LongWaits::of_this_thread;
  if (waits == nullptr || waits->Begin()) {
    Chunk chunk = Fetch({stub, index, ahead});
    if (waits != nullptr) waits->End();
    return chunk;
  }
  if (known.has_value()) return *known;
  const std::lock_guard lock(mutex_);
  if (underway_.size() < kMaxWantedChunks && underway_.insert(key).second) {
    wanted_.push_back({stub, index, ahead});
    doorbell_.Wake();
  }
  return Refusal(Reason::kUnavailable, kBeingFetched);
}

bool ColdStore::FetchWanted() {
  std::unique_lock lock(mutex_);
  if (wanted_.empty()) return false;
  const Want want = std::move(wanted_.front());
  wanted_.pop_front();
  lock.unlock();
  Fetch(want).IgnoreError();
  lock.lock();
  underway_.erase(KeyOfChunk(*want.stub, want.index));
  return true;
}

absl::StatusOr<std::string> ColdStore::GetRange(const ChunkTable& stub,
                                                uint64_t place, size_t size) {
  const absl::StatusOr<ObjectStore*> client = Client(stub.endpoint);
  absl::StatusOr<std::string> bytes =
      client.ok() ? (*client)->Get(stub.object, place, size) : client.status();
  if (bytes.ok()) {
    fetched_bytes_ += bytes->size();
    return bytes;
  }
  if (client.ok() && absl::IsNotFound(bytes.status()))
    return absl::NotFoundError(stub.object + " is missing");
  failed_.store(true);
  return Refusal(
      Reason::kUnavailable,
      absl::StrCat("cannot read from the bucket: ", bytes.status().message()));
}

absl::StatusOr<std::string> ColdStore::GetObject(const ChunkTable& stub) {
  LongWaits* const waits = LongWaits::of_this_thread;
  const bool has_stand_in = waits != nullptr && waits->Begin();
  absl::StatusOr<std::string> bytes = GetRange(stub, 0, stub.file_bytes() + 1);
  if (has_stand_in) waits->End();
  if (!bytes.ok()) return bytes;
  bool is_sound = ObjectHash(*bytes) == HashIn(stub.object) &&
                  bytes->size() == stub.file_bytes();
  // Readers go by the stub's rows, and not by the object's.
  for (size_t i = 0; is_sound && i < stub.chunk_count(); ++i) {
    is_sound = stub.IsChunk(i, std::string_view(*bytes).substr(
                                   stub.rows[i].place, stub.ChunkBytes(i)));
  }
  if (is_sound) return bytes;
  return absl::DataLossError(stub.object + " is altered");
}

ColdStore::Chunk ColdStore::Fetch(const Want& want) {
  const ChunkTable& stub = *want.stub;
  const uint64_t place = stub.rows[want.index].place;
  size_t end = want.index + 1;
  while (want.ahead && end < stub.chunk_count() &&
         stub.rows[end + 1].place - place <= kFetchAheadBytes)
    ++end;
  const absl::StatusOr<std::string> bytes =
      GetRange(stub, place, stub.rows[end].place - place);
  if (!bytes.ok()) {
    chunks_.Put(KeyOfChunk(stub, want.index), bytes.status(), 0);
    return bytes.status();
  }
  Chunk chunk;
  // Backwards, so that the last is the one that is wanted.
  for (size_t i = end; i-- > want.index;) {
    const auto part = std::make_shared<const std::string>(
        *bytes, std::min(stub.rows[i].place - place, bytes->size()),
        stub.ChunkBytes(i));
    chunk = part;
    if (!stub.IsChunk(i, *part)) {
      chunk = absl::DataLossError(absl::StrCat(
          stub.object, " is altered near byte ", stub.rows[i].place));
    }
    chunks_.Put(KeyOfChunk(stub, i), chunk, part->size());
  }
  return chunk;
}

void ColdStore::Cancel() {
  const std::lock_guard lock(mutex_);
  cancelled_ = true;
  for (const auto& [endpoint, client] : clients_) client->Cancel();
}

}  // namespace firmlog::engine
