// The next step of something, which a loop or a worker takes.

#ifndef FIRMLOG_NET_IO_EVENT_H_
#define FIRMLOG_NET_IO_EVENT_H_

#include <atomic>
#include <utility>

namespace firmlog::net {

// A member function bound to its object. It waits in one queue at a time, and
// queueing it again meanwhile does nothing. The function may destroy it.
class Event {
 public:
  template <auto Function, typename Object>
  static Event To(Object* object) {
    return Event(object, [](void* erased) {
      (static_cast<Object*>(erased)->*Function)();
    });
  }

  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;

  void Fire() { fire_(object_); }

 private:
  friend class EventQueue;
  friend class Loop;

  Event(void* object, void (*fire)(void*)) : object_(object), fire_(fire) {}

  void* object_;
  void (*fire_)(void*);
  std::atomic<bool> queued_ = false;
  Event* next_ = nullptr;
};

// First in, first out. It never allocates. One thread at a time.
class EventQueue {
 public:
  bool empty() const { return first_ == nullptr; }

  void Push(Event& event) {
    if (event.queued_.exchange(true)) return;
    event.next_ = nullptr;
    (empty() ? first_ : last_->next_) = &event;
    last_ = &event;
  }

  Event& Pop() {
    Event& event = *std::exchange(first_, first_->next_);
    // An exchange, to see what was written by those who found it queued.
    event.queued_.exchange(false);
    return event;
  }

  void Remove(const Event& event) {
    if (!event.queued_.load()) return;
    for (EventQueue rest = std::exchange(*this, {}); !rest.empty();) {
      if (Event& each = rest.Pop(); &each != &event) Push(each);
    }
  }

 private:
  Event* first_ = nullptr;
  Event* last_ = nullptr;
};

}  // namespace firmlog::net

#endif  // FIRMLOG_NET_IO_EVENT_H_
