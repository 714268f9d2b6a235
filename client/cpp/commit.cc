#include "firmlog/commit.h"

#include "client/cpp/wire.h"
#include "firmlog/names.h"
#include "proto/convert.h"

namespace firmlog {

void CommitParts::Append(LogRef log, const Records& records,
                         const Conditions& conditions) {
  thread_local std::string packed;
  packed.clear();
  if (records.batch == nullptr) status_.Update(client::Pack(records, packed));
  client::EncodeCommitAppend(
      {.log = log,
       .records = records.batch == nullptr ? packed : records.batch->packed(),
       .fence_token = conditions.fence_token,
       .expected_next_lsn = conditions.expected_next_lsn,
       .expected_key_lsn = conditions.expected_key_lsn},
      encoded_);
}

void CommitParts::SetCursor(LogRef log, std::string_view cursor,
                            const CursorUpdate& update) {
  // Protobuf cannot even send a name that is not UTF-8.
  status_.Update(CheckLogName(log.name));
  status_.Update(CheckCursorName(cursor));
  if (!status_.ok()) return;
  v1::Commit commit;
  v1::SetCursorRequest& request = *commit.add_cursors();
  SetLogRef(log, request);
  request.set_cursor(std::string(cursor));
  ToProto(update, request);
  commit.AppendToString(&encoded_);
}

}  // namespace firmlog
