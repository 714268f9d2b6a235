// The calls that make the real media durable. Only a power cut would show that
// one is missing, so the linker sends each through a wrapper that notes it.

#include <libpmem.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "pmem/bytes.h"
#include "pmem/unsynced_files.h"
#include "tests/pmem/harness.h"
#include "tests/support/temp_dir.h"

namespace {

using Calls = std::vector<std::string>;

Calls noted_calls;
// For one call only, as the kernel would let a retry succeed.
int next_error = 0;
int close_error = 0;
bool has_write_through = true;

// False if the call is to fail.
bool Admit(std::string call) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  noted_calls.push_back(std::move(call));
  if (next_error == 0) return true;
  errno = std::exchange(next_error, 0);
  return false;
}

bool AdmitWrite(int flags) {
  if ((flags & RWF_DSYNC) != 0 && !has_write_through) {
    errno = EOPNOTSUPP;
    return false;
  }
  return Admit((flags & RWF_DSYNC) != 0 ? "pwritev2 DSYNC" : "pwritev2");
}

void NoteStore(std::string call, unsigned flags) {
  if ((flags & PMEM_F_MEM_NODRAIN) != 0) call += " NODRAIN";
  if ((flags & PMEM_F_MEM_NOFLUSH) != 0) call += " NOFLUSH";
  noted_calls.push_back(std::move(call));
}

}  // namespace

extern "C" {

decltype(pwritev2) __real_pwritev2;
decltype(pwritev64v2) __real_pwritev64v2;
decltype(fdatasync) __real_fdatasync;
decltype(fsync) __real_fsync;
decltype(close) __real_close;
decltype(pmem_memcpy) __real_pmem_memcpy;
decltype(pmem_memset) __real_pmem_memset;
decltype(pmem_flush) __real_pmem_flush;
decltype(pmem_drain) __real_pmem_drain;

ssize_t __wrap_pwritev2(int fd, const iovec* parts, int count, off_t offset,
                        int flags) {
  if (!AdmitWrite(flags)) return -1;
  return __real_pwritev2(fd, parts, count, offset, flags);
}

// Its name with _FILE_OFFSET_BITS=64.
ssize_t __wrap_pwritev64v2(int fd, const iovec* parts, int count,
                           off64_t offset, int flags) {
  if (!AdmitWrite(flags)) return -1;
  return __real_pwritev64v2(fd, parts, count, offset, flags);
}

int __wrap_fdatasync(int fd) {
  return Admit("fdatasync") ? __real_fdatasync(fd) : -1;
}

int __wrap_fsync(int fd) { return Admit("fsync") ? __real_fsync(fd) : -1; }

int __wrap_close(int fd) {
  const int result = __real_close(fd);
  if (close_error == 0) return result;
  errno = std::exchange(close_error, 0);
  return -1;
}

void* __wrap_pmem_memcpy(void* to, const void* from, size_t size,
                         unsigned flags) {
  NoteStore("pmem_memcpy", flags);
  return __real_pmem_memcpy(to, from, size, flags);
}

void* __wrap_pmem_memset(void* to, int byte, size_t size, unsigned flags) {
  NoteStore("pmem_memset", flags);
  return __real_pmem_memset(to, byte, size, flags);
}

void __wrap_pmem_flush(const void* address, size_t size) {
  noted_calls.push_back("pmem_flush " + std::to_string(size));
  __real_pmem_flush(address, size);
}

void __wrap_pmem_drain() {
  noted_calls.emplace_back("pmem_drain");
  __real_pmem_drain();
}

}  // extern "C"

namespace firmlog::pmem {
namespace {

using Action = std::function<absl::Status()>;

Calls CallsOf(const Action& action) {
  noted_calls.clear();
  EXPECT_OK(action());
  return noted_calls;
}

// `action` must make just `call`, and fail for good if that does.
void ExpectOneSync(const std::string& call, const Action& action) {
  EXPECT_EQ(CallsOf(action), Calls{call});
  for (const int error : {EIO, ENOSPC}) {
    noted_calls.clear();
    next_error = error;
    EXPECT_TRUE(Fails(action(), absl::StatusCode::kInternal))
        << call << " with errno " << error;
    next_error = 0;
    EXPECT_EQ(noted_calls, Calls{call});
  }
}

class SyncCallsTest : public testing::Test {
 protected:
  SyncCallsTest() {
    block_.Clear();
    PutDurableFile(*medium_, path_, std::string(2 * kBlockBytes, 'x'));
  }

  test::TempDir directory_;
  const std::string path_ = directory_ / "file";
  const std::unique_ptr<Medium> medium_ =
      Must(OpenMedium(MediumKind::kBlock, directory_.path()));
  const BlockBuffer block_{kBlockBytes};
};

TEST_F(SyncCallsTest, ABlockRegion) {
  const auto open = [&] { return medium_->OpenRegion(path_).status(); };
  // The write is of nothing, to see if its flag is known.
  EXPECT_EQ(CallsOf(open), (Calls{"fdatasync", "pwritev2 DSYNC"}));
  for (const int error : {EIO, ENOSPC}) {
    next_error = error;
    EXPECT_TRUE(Fails(open(), absl::StatusCode::kInternal, "cannot sync"));
  }
  const auto region = Must(medium_->OpenRegion(path_));
  ExpectOneSync("pwritev2 DSYNC",
                [&] { return region->Persist(0, block_.view()); });
  EXPECT_EQ(CallsOf([&] { return region->Write(0, block_.view()); }),
            Calls{"pwritev2"});
  ExpectOneSync("fdatasync", [&] { return region->Barrier(); });
}

TEST_F(SyncCallsTest, ABlockRegionWithoutWriteThrough) {
  has_write_through = false;
  const auto region = Must(medium_->OpenRegion(path_));
  EXPECT_EQ(CallsOf([&] { return region->Persist(0, block_.view()); }),
            (Calls{"pwritev2", "fdatasync"}));
  has_write_through = true;
}

TEST_F(SyncCallsTest, AMappedRegion) {
  const auto emulated =
      Must(OpenMedium(MediumKind::kEmulated, directory_.path()));
  const auto region = Must(emulated->OpenRegion(path_));
  EXPECT_EQ(CallsOf([&] { return region->Persist(0, block_.view()); }),
            Calls{"pmem_memcpy"});
  EXPECT_EQ(CallsOf([&] { return region->Write(0, block_.view()); }),
            Calls{"pmem_memcpy NODRAIN"});
  EXPECT_EQ(CallsOf([&] { return region->Zero(0, kLineBytes); }),
            Calls{"pmem_memset NODRAIN"});
  EXPECT_EQ(CallsOf([&] { return region->Adopt(kLineBytes, 128); }),
            Calls{"pmem_flush 128"});
  EXPECT_EQ(CallsOf([&] { return region->Barrier(); }), Calls{"pmem_drain"});
}

TEST_F(SyncCallsTest, FilesAndDirectories) {
  const auto file = Must(medium_->OpenFile(path_, OpenMode::kWrite));
  ExpectOneSync("fdatasync", [&] { return file->Sync(); });
  const auto folder = Must(medium_->OpenDirectory(directory_.path(), false));
  ExpectOneSync("fsync", [&] { return folder->Sync(); });
  close_error = EIO;
  EXPECT_TRUE(Fails(file->Sync(), absl::StatusCode::kInternal, "cannot close"));
}

TEST_F(SyncCallsTest, ANewDirectoryAndThoseAboveIt) {
  const auto create = [&](const char* name) {
    return CallsOf([&] { return medium_->CreateDirectory(directory_ / name); });
  };
  const size_t shallow = create("a").size();
  EXPECT_GE(shallow, 2);
  EXPECT_EQ(create("b/c/d"), Calls(shallow + 2, "fsync"));
  next_error = EIO;
  EXPECT_TRUE(Fails(medium_->CreateDirectory(directory_ / "a"),
                    absl::StatusCode::kInternal));
}

TEST_F(SyncCallsTest, EachOfManyFilesIsSyncedAndOneFailureLasts) {
  constexpr size_t kFiles = 100;
  UnsyncedFiles files(*medium_);
  const auto sync_all = [&]() -> absl::Status {
    for (size_t i = 0; i < kFiles; ++i) {
      FIRMLOG_RETURN_IF_ERROR(
          files.Open(path_ + std::to_string(i), OpenMode::kCreate).status());
    }
    return files.Sync();
  };
  EXPECT_EQ(CallsOf(sync_all), Calls(kFiles, "fdatasync"));
  next_error = EIO;
  EXPECT_TRUE(Fails(sync_all(), absl::StatusCode::kInternal));
  EXPECT_TRUE(Fails(files.Sync(), absl::StatusCode::kInternal));
}

}  // namespace
}  // namespace firmlog::pmem
