#include "net/io/loop.h"

#include <sched.h>
#include <uv.h>

#include <utility>

#include "pmem/check.h"

namespace firmlog::net {
namespace {

template <typename Type>
Type* NewHandle(void* data) {
  auto* const handle = new uv_any_handle();
  handle->handle.data = data;
  return reinterpret_cast<Type*>(handle);
}

template <typename Type>
Loop& LoopOf(const Type* handle) {
  return *static_cast<Loop*>(handle->loop->data);
}

}  // namespace

void CloseHandle::operator()(void* handle) const {
  uv_close(static_cast<uv_handle_t*>(handle), [](uv_handle_t* closed) {
    delete reinterpret_cast<uv_any_handle*>(closed);
  });
}

Loop::Loop() = default;

absl::StatusOr<std::unique_ptr<Loop>> Loop::Create() {
  auto inner = std::make_unique<uv_loop_t>();
  if (const int error = uv_loop_init(inner.get()); error != 0) {
    return absl::ErrnoToStatus(-error, "cannot make an event loop");
  }
  std::unique_ptr<Loop> loop(new Loop());
  loop->loop_ = std::move(inner);
  loop->loop_->data = loop.get();
  loop->alarm_.reset(NewHandle<uv_async_t>(nullptr));
  FIRMLOG_CHECK(uv_async_init(loop->loop_.get(), loop->alarm_.get(), nullptr) ==
                0);
  return loop;
}

Loop::~Loop() {
  alarm_.reset();
  uv_run(loop_.get(), UV_RUN_NOWAIT);
  FIRMLOG_CHECK(uv_loop_close(loop_.get()) == 0);
}

Millis Loop::now() const { return Millis(uv_now(loop_.get())); }

void Loop::Run() {
  for (FireQueued(); !quitting_; FireQueued()) {
    const bool spins = Clock::now() < spin_until_;
    if (!spins) asleep_.store(true);
    const bool waits = !spins && posted_.load() == nullptr;
    uv_run(loop_.get(), waits ? UV_RUN_ONCE : UV_RUN_NOWAIT);
    asleep_.store(false, std::memory_order_relaxed);
    if (spins && !fired_ && posted_.load() == nullptr) {
      sched_yield();  // Whoever it waits for may need this very CPU.
    }
  }
}

void Loop::Poll() {
  uv_run(loop_.get(), UV_RUN_NOWAIT);
  FireQueued();
}

void Loop::SpinFor(std::chrono::nanoseconds time) {
  spin_until_ = time.count() == 0 ? Clock::time_point() : Clock::now() + time;
}

void Loop::PostQuietly(Event& event) {
  if (event.queued_.exchange(true)) return;
  event.next_ = posted_.load(std::memory_order_relaxed);
  while (!posted_.compare_exchange_weak(event.next_, &event)) {
  }
}

void Loop::PostTask(std::function<void()> task) {
  {
    const std::lock_guard lock(tasks_mutex_);
    tasks_.push_back(std::move(task));
  }
  Post(run_tasks_);
}

void Loop::RunTasks() {
  std::unique_lock lock(tasks_mutex_);
  const auto tasks = std::exchange(tasks_, {});
  lock.unlock();
  for (const auto& task : tasks) task();
}

void Loop::Wake() {
  if (asleep_.load() && asleep_.exchange(false)) uv_async_send(alarm_.get());
}

bool Loop::TryBorrow(absl::FunctionRef<void()> write) {
  std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock.owns_lock()) return false;
  borrowed_ = true;
  write();
  borrowed_ = false;
  const bool left_work = !deferred_.empty();
  lock.unlock();
  if (left_work) Post(nudge_);
  return true;
}

void Loop::FireQueued() {
  const std::lock_guard lock(mutex_);
  fired_ = false;
  slow_steps_ = 0;
  Event* oldest = nullptr;
  for (Event* event = posted_.exchange(nullptr); event != nullptr;) {
    Event* const older = std::exchange(event->next_, oldest);
    oldest = std::exchange(event, older);
  }
  while (oldest != nullptr) {
    Event& event = *std::exchange(oldest, oldest->next_);
    event.queued_.exchange(false);
    event.Fire();
  }
  while (!deferred_.empty()) deferred_.Pop().Fire();
}

void Loop::FireFromLibuv(Event& event) {
  asleep_.store(false, std::memory_order_relaxed);
  const std::lock_guard lock(mutex_);
  fired_ = true;
  event.Fire();
}

Timer::Timer(Loop& loop, Event& event) : timer_(NewHandle<uv_timer_t>(&event)) {
  uv_timer_init(loop.loop_.get(), timer_.get());
}

void Timer::Start(Millis delay) {
  uv_update_time(timer_->loop);
  const auto fire = [](uv_timer_t* timer) {
    // Or libuv would go on to wait, with deferred events still queued.
    uv_stop(timer->loop);
    LoopOf(timer).FireFromLibuv(*static_cast<Event*>(timer->data));
  };
  // Its clock drops the parts of a millisecond.
  uv_timer_start(timer_.get(), fire, delay.count() + 1, 0);
}

Watch::Watch(Loop& loop, int fd, Event& event)
    : event_(event), poll_(NewHandle<uv_poll_t>(this)) {
  FIRMLOG_CHECK(uv_poll_init(loop.loop_.get(), poll_.get(), fd) == 0);
}

void Watch::Want(bool input, bool output) {
  const int wanted = (input ? UV_READABLE : 0) | (output ? UV_WRITABLE : 0);
  if (std::exchange(wanted_, wanted) == wanted) return;
  uv_poll_start(poll_.get(), wanted, [](uv_poll_t* poll, int error, int ready) {
    Watch& watch = *static_cast<Watch*>(poll->data);
    if (error != 0) watch.wanted_ = 0;  // libuv has stopped watching.
    watch.readable_ = error != 0 || (ready & UV_READABLE) != 0;
    LoopOf(poll).FireFromLibuv(watch.event_);
  });
}

}  // namespace firmlog::net
