// The next step of a call.

#ifndef FIRMLOG_SERVER_GRPC_EVENT_H_
#define FIRMLOG_SERVER_GRPC_EVENT_H_

#include <type_traits>

namespace firmlog::server {

// A member function bound to its object: a tag for gRPC, or a task for another
// thread. It waits in one place at a time. The function may destroy it.
class Event {
 public:
  // `Function` takes nothing, or whether gRPC's operation succeeded.
  template <auto Function, typename Object>
  static Event To(Object* object) {
    return Event(object, [](void* erased, [[maybe_unused]] bool ok) {
      auto* const target = static_cast<Object*>(erased);
      if constexpr (std::is_invocable_v<decltype(Function), Object*, bool>) {
        (target->*Function)(ok);
      } else {
        (target->*Function)();
      }
    });
  }

  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;

  void Fire(bool ok = true) { fire_(object_, ok); }

  Event* next = nullptr;  // For the queue that holds it.

 private:
  Event(void* object, void (*fire)(void*, bool))
      : object_(object), fire_(fire) {}

  void* object_;
  void (*fire_)(void*, bool);
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_GRPC_EVENT_H_
