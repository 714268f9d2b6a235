#include "server/tools/restore.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/strings/str_format.h"
#include "firmlog/units.h"
#include "pmem/check.h"
#include "server/engine/base/entropy.h"
#include "server/engine/snapshot/installer.h"
#include "server/engine/store/segment_reader.h"
#include "server/tools/manifest.h"
#include "server/tools/rewind.h"
#include "server/tools/standalone.h"

namespace firmlog::tools {
namespace {

// The bytes themselves, if the backup has them all.
engine::Form BestForm(const engine::SegmentStore& segments,
                      const engine::SnapshotSegment& file) {
  using enum engine::Form;
  const auto has_all = [&](engine::Form last) {
    return segments.Size(file.id, last).value_or(0) >= file.end;
  };
  if (has_all(kPlain)) return kPlain;
  if (has_all(kCompressed)) return kCompressed;
  return has_all(kStub) ? kStub : kPlain;
}

}  // namespace

absl::StatusOr<engine::SnapshotInfo> Restore(pmem::Medium& medium,
                                             const std::string& backup,
                                             const engine::Options& options,
                                             const engine::Tuning& tuning,
                                             const Progress& progress) {
  FIRMLOG_RETURN_IF_ERROR(CheckStandalone(medium, options));
  if (medium.IsSameDirectory(backup, options.data_dir) ||
      medium.IsSameDirectory(backup, options.JournalDir())) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "cannot restore %s into itself: give an empty directory", backup));
  }
  FIRMLOG_ASSIGN_OR_RETURN(const auto lock,
                           medium.OpenDirectory(backup, /*lock=*/true));
  FIRMLOG_ASSIGN_OR_RETURN(Manifest manifest, Manifest::Read(medium, backup));
  engine::SnapshotInfo info = manifest.info;
  const int64_t now = options.Now();
  if (now < info.time) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "the clock reads %s, which is before the backup was taken, at %s: set "
        "it right, as new ids and tokens are taken from it",
        FormatTime(now), FormatTime(info.time)));
  }

  engine::SnapshotSink::Pages pages;
  Rewound rewound;
  {
    FIRMLOG_ASSIGN_OR_RETURN(
        const auto state,
        engine::State::Load(std::move(manifest.pages), info.counters, backup));
    rewound = Rewind(*state, info.store, {}, now);
    for (const auto& page : state->heap().pages().Share().Pages()) {
      pages.push_back(std::make_unique<pmem::Page>(*page));
    }
  }
  info.counters = rewound.counters;
  info.store = engine::Entropy(std::nullopt).NextStoreId();
  info.total_bytes = 0;
  for (const engine::SnapshotSegment& file : manifest.files) {
    info.total_bytes += file.end - file.begin;
  }

  engine::Installer installer(medium, options, tuning);
  FIRMLOG_RETURN_IF_ERROR(installer.Begin(info, std::move(pages)));
  const engine::SegmentStore segments(medium, backup);
  uint64_t done = 0;
  for (engine::SnapshotSegment file : manifest.files) {
    // What it lacks, or cannot read, becomes zeros, which read as damage.
    engine::SegmentReader source(segments, file.id);
    const engine::Form form = BestForm(segments, file);
    FIRMLOG_ASSIGN_OR_RETURN(std::string bytes,
                             form == engine::Form::kPlain
                                 ? std::string()
                                 : segments.Load(file.id, form));
    file.id.log_id = rewound.new_ids.at(file.id.log_id);
    if (bytes.size() >= sizeof(pmem::FileHeader)) {
      FIRMLOG_RETURN_IF_ERROR(
          installer.WriteWhole({file, form}, std::move(bytes)));
      if (progress) progress(done += file.end - file.begin, info.total_bytes);
      continue;
    }
    for (uint64_t place = file.begin; place < file.end; place += bytes.size()) {
      bytes.resize(
          std::min<uint64_t>(file.end - place, engine::kMaxSnapshotChunkBytes));
      FIRMLOG_RETURN_IF_ERROR(source.Read(place, bytes).status());
      FIRMLOG_RETURN_IF_ERROR(installer.Write({file, place}, bytes));
      if (progress) progress(done += bytes.size(), info.total_bytes);
    }
  }
  FIRMLOG_RETURN_IF_ERROR(installer.Finish());
  return info;
}

}  // namespace firmlog::tools
