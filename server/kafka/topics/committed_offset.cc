#include "server/kafka/topics/committed_offset.h"

#include "server/engine/format/entry_format.h"
#include "server/kafka/protocol/wire.h"
#include "server/kafka/topics/names.h"

namespace firmlog::kafka {
namespace {

struct OffsetNote {
  uint64_t lsn = 0;
  CommittedOffset committed;

  void Fields(Wire& wire) {
    wire(lsn, committed.offset, committed.unix_seconds, committed.group,
         committed.metadata);
  }
};
static_assert(28 + kMaxGroupIdBytes + kMaxOffsetMetadataBytes <=
              engine::kMaxCursorNoteBytes);

}  // namespace

std::string NoteOf(const CommittedOffset& committed, uint64_t lsn) {
  std::string note;
  Wire(note, {})(OffsetNote{lsn, committed});
  return note;
}

CommittedOffset OffsetOf(const engine::ListedCursor& cursor) {
  ByteReader reader(cursor.note);
  OffsetNote note;
  Wire(reader, {})(note);
  if (reader.ok() && note.lsn == cursor.next_lsn) return note.committed;
  return {reader.ok() ? note.committed.group : cursor.name,
          static_cast<int64_t>(cursor.next_lsn) - 1};
}

}  // namespace firmlog::kafka
