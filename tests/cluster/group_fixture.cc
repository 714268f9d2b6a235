#include "tests/cluster/group_fixture.h"

#include <fcntl.h>
#include <sys/mount.h>

#include <csignal>
#include <filesystem>
#include <functional>
#include <iostream>
#include <stdexcept>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace firmlog::test {
namespace {

// Each try makes a connection, so these are further apart than Eventually's.
void AwaitOrThrow(const std::string& what,
                  const std::function<bool()>& condition) {
  const bool came = Eventually([&] {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    return false;
  });
  if (!came) throw std::runtime_error("waited in vain for " + what);
}

}  // namespace

Flags Firmlog(const std::string& server, const Flags& arguments) {
  return Joined({BinaryPath("firmlog"), "--server=" + server}, arguments);
}

void TestEtcd::Start(const std::string& scheme, const Flags& more) {
  const std::string clients = scheme + "://" + address();
  const std::string peers = "http://" + peers_.address();
  process_ = std::make_unique<Process>(Joined(
      {"etcd", "--name=test", "--data-dir=" + data_dir(),
       "--listen-client-urls=" + clients, "--advertise-client-urls=" + clients,
       "--listen-peer-urls=" + peers, "--initial-advertise-peer-urls=" + peers,
       "--initial-cluster=test=" + peers, "--heartbeat-interval=10",
       "--election-timeout=50"},
      more));
  if (!process_->WaitForErr("etcd")) {
    throw std::runtime_error("etcd is not on PATH; scripts/test puts it there");
  }
}

Flags TestMember::Command(const Flags& flags) const {
  Flags command = daemon_.Command(flags);
  if (!program_.empty()) command.front() = program_;
  return command;
}

void TestMember::Start(const Flags& flags) {
  daemon_.Start(Command(flags));
  awake_ = true;
}

void TestMember::Kill() {
  awake_ = false;
  daemon_.Kill();
}

int TestMember::Stop() {
  awake_ = false;
  return daemon_.Stop();
}

void TestMember::Wipe() { std::filesystem::remove_all(daemon_.data_dir()); }

TestMember::~TestMember() {
  if (mounted_) umount2(daemon_.data_dir().c_str(), MNT_DETACH);
}

void TestMember::MountDisk(int64_t bytes) {
  std::filesystem::create_directory(daemon_.data_dir());
  mounted_ = mount("tmpfs", daemon_.data_dir().c_str(), "tmpfs", 0,
                   absl::StrFormat("size=%d,mode=700", bytes).c_str()) == 0;
  if (!mounted_) throw std::runtime_error("cannot mount a tmpfs");
}

void TestMember::FillDisk(int64_t free_bytes) {
  const std::string disk = daemon_.data_dir();
  const auto available =
      static_cast<int64_t>(std::filesystem::space(disk).available);
  const pmem::UniqueFd file(
      open((disk + "/filler").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  if (posix_fallocate(file.get(), 0, available - free_bytes) != 0) {
    throw std::runtime_error("cannot fill the disk of " + name_);
  }
}

void TestMember::FreeDisk() {
  std::filesystem::remove(daemon_.data_dir() + "/filler");
}

void TestMember::Pause() {
  awake_ = false;
  process().Signal(SIGSTOP);
}

void TestMember::Resume() {
  process().Signal(SIGCONT);
  awake_ = true;
}

absl::StatusOr<v1::GetGroupResponse> TestMember::View() const {
  return Rpc(address()).Call(&Stub::GetGroup, v1::GetGroupRequest());
}

absl::Status TestMember::RefusalInInfo() const {
  const auto info = Rpc(address()).Call(&Stub::GetInfo, v1::GetInfoRequest());
  if (!info.ok()) return info.status();
  EXPECT_EQ(info->member(), name_);
  return FromProto(*info).refusal;
}

ProcessResult TestMember::Cli(const Flags& arguments) const {
  return RunProcess(Firmlog(address(), arguments));
}

void GroupTest::TearDown() {
  load_ = {};
  for (TestMember& member : members_) {
    if (!member.awake()) continue;
    EXPECT_TRUE(member.process().running()) << member.name();
    if (HasFailure()) {
      std::cerr << "--- " << member.name() << "\n" << member.process().err();
    }
  }
}

Flags GroupTest::GroupFlags(const TestMember& member, const Flags& more) const {
  const Flags own = {"--group=test", "--member=" + member.name(),
                     "--etcd=" + etcd_.address(),
                     "--peer-listen=" + member.peer_address()};
  return Joined(Joined(own, common_flags_), more);
}

bool GroupTest::UseSmallDisks() {
  small_disks_ = MakeMountsPrivate();
  return small_disks_;
}

TestMember& GroupTest::NewMember(const std::string& name) {
  const std::lock_guard lock(members_mutex_);
  members_.emplace_back(name).UseProgram(program_);
  // The journal takes 16 MiB, and as much again must stay free.
  if (small_disks_) members_.back().MountDisk(80 * kMiB);
  return members_.back();
}

void GroupTest::Start(TestMember& member, const Flags& more) {
  member.Start(GroupFlags(member, more));
}

void GroupTest::FormGroup() {
  etcd_.Start();
  // The founder need not come first.
  TestMember& founder = NewMember("a");
  Start(NewMember("b"));
  Start(founder, {"--bootstrap"});
  Start(NewMember("c"));
  AwaitInSync("a b c");
  const absl::Status status = Call(&Stub::CreateLog, "log: 'log'").status();
  if (!status.ok() && !HasReason(status, Reason::kLogExists)) {
    throw std::runtime_error(status.ToString());
  }
}

TestMember& GroupTest::Leader() {
  TestMember* leader = nullptr;
  AwaitOrThrow("a leader", [&] {
    for (TestMember& member : members_) {
      if (!member.awake()) continue;
      const auto view = member.View();
      if (view.ok() && view->serving()) leader = &member;
    }
    return leader != nullptr;
  });
  return *leader;
}

void GroupTest::AwaitInSync(const std::string& names) {
  const auto began = std::chrono::steady_clock::now();
  AwaitOrThrow(names + " in sync", [&] {
    const auto waited = std::chrono::steady_clock::now() - began;
    const auto view = Leader().View();
    if (!view.ok() || !view->serving()) return false;
    std::vector<std::string> in_sync;
    for (const v1::GroupMember& member : view->members()) {
      if (member.in_sync()) in_sync.push_back(member.name());
      // A member that was wiped is listed until the leader has noticed, so
      // each must have answered since the wait began.
      const std::chrono::nanoseconds lag(member.lag_nanos());
      if (member.in_sync() && lag > waited) return false;
    }
    return absl::StrJoin(in_sync, " ") == names;
  });
}

bool GroupTest::Complains(const TestMember& member, const std::string& text) {
  return Eventually([&] {
    const auto view = member.View();
    return view.ok() && absl::StrContains(view->problem(), text);
  });
}

void GroupTest::AwaitCopy(TestMember& member, const Bodies& bodies) {
  Bodies read;
  AwaitOrThrow("the records on " + member.name(), [&] {
    auto result = Rpc(member.address()).Read("log: 'log' allow_stale: true");
    if (!result.ok()) return false;
    read = *std::move(result);
    return read.size() >= bodies.size();
  });
  EXPECT_EQ(read, bodies) << member.name();
}

std::vector<TestMember*> GroupTest::AllBut(const TestMember& left_out) {
  std::vector<TestMember*> others;
  for (TestMember& member : members_) {
    if (member.awake() && &member != &left_out) others.push_back(&member);
  }
  return others;
}

std::string GroupTest::NamesBut(const TestMember& left_out) {
  return absl::StrJoin(AllBut(left_out), " ",
                       [](std::string* out, const TestMember* member) {
                         *out += member->name();
                       });
}

uint64_t GroupTest::Append(const std::string& body) {
  const auto stored =
      Call(&Stub::Append, absl::StrFormat("log: 'log' records { body: '%s' } "
                                          "producer: 'test' sequence: %d",
                                          body, ++appended_));
  if (!stored.ok()) throw std::runtime_error(stored.status().ToString());
  return stored->first_lsn();
}

void GroupTest::StartLoad() {
  load_ = std::jthread([this](const std::stop_token& stop) { RunLoad(stop); });
  AwaitProgress();
}

// It stops only after an acknowledgement, so that no outcome is unknown.
void GroupTest::RunLoad(const std::stop_token& stop) {
  using Clock = std::chrono::system_clock;
  std::unique_ptr<Rpc> rpc;
  size_t turn = 0;
  for (auto give_up = Clock::now() + kPatience; Clock::now() < give_up;) {
    if (rpc == nullptr) {
      const std::lock_guard lock(members_mutex_);
      const auto place = static_cast<ptrdiff_t>(turn++ % members_.size());
      rpc =
          std::make_unique<Rpc>(std::next(members_.begin(), place)->address());
    }
    const uint64_t number = loaded_ + 1;
    v1::AppendRequest request = BatchOf("log", {std::to_string(number)});
    request.set_producer("load");
    request.set_sequence(number);
    grpc::ClientContext context;
    context.set_deadline(Clock::now() + std::chrono::seconds(1));
    v1::AppendResponse response;
    const absl::Status status =
        FromGrpcStatus(rpc->stub().Append(&context, request, &response));
    if (status.ok()) {
      ASSERT_EQ(response.first_lsn(), number);
      loaded_ = number;
      if (stop.stop_requested()) return;
      give_up = Clock::now() + kPatience;
      continue;
    }
    // A daemon that restarts its transport cancels the calls that are left.
    ASSERT_TRUE(absl::IsUnavailable(status) || absl::IsCancelled(status) ||
                absl::IsDeadlineExceeded(status))
        << status;
    rpc.reset();
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  ADD_FAILURE() << "no member takes appends";
}

void GroupTest::AwaitProgress() {
  const uint64_t wanted = loaded_ + 20;
  AwaitOrThrow("more appends", [&] { return loaded_ >= wanted; });
}

void GroupTest::FinishLoad() {
  AwaitProgress();
  load_ = {};
  Bodies bodies;
  while (bodies.size() < loaded_) {
    bodies.push_back(std::to_string(bodies.size() + 1));
  }
  for (TestMember& member : members_) {
    if (member.awake()) AwaitCopy(member, bodies);
  }
}

}  // namespace firmlog::test
