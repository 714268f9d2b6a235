// What all calls have in common: arrival, admission and their end.

#ifndef FIRMLOG_SERVER_GRPC_CALL_H_
#define FIRMLOG_SERVER_GRPC_CALL_H_

#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/async_unary_call.h>
#include <grpcpp/support/byte_buffer.h>

#include <atomic>
#include <cstddef>
#include <functional>
#include <list>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "proto/wire_fields.h"
#include "server/engine/engine.h"
#include "server/grpc/access.h"
#include "server/grpc/append_gate.h"
#include "server/grpc/event.h"
#include "server/grpc/event_loop.h"
#include "server/grpc/read_budget.h"
#include "server/grpc/worker_pool.h"
#include "server/metrics/health.h"

namespace firmlog::server {

class Call;
class Lane;

// Opens up the part of grpc::Service that generated code uses, so that one
// class of call can serve many methods, on bytes.
class RawService : public grpc::Service {
 public:
  using Service::AddMethod;
  using Service::RequestAsyncBidiStreaming;
  using Service::RequestAsyncServerStreaming;
  using Service::RequestAsyncUnary;
};

struct Method {
  std::string path;  // "/package.Service/Method".
  RawService* service = nullptr;
  int index = 0;
  bool streams = false;
  bool appends = false;
  MethodAccess access;
  std::function<std::unique_ptr<Call>(Lane&, const Method&)> new_call;
};

// What the lanes of one server share. Thread-safe.
struct LaneCommons {
  engine::Engine& engine;
  security::Guard& guard;
  HealthSource health;
  bool quick_barrier = false;  // See GrpcOptions.
  // Apart, so that calls waiting for the sequencer never hold up a reader.
  WorkerPool control_workers;
  WorkerPool read_workers;
  std::atomic<size_t> sessions = 0;
  std::atomic<size_t> streams = 0;  // Of other kinds.
  std::atomic<size_t> unary_calls = 0;
  std::atomic<size_t> backups = 0;
  ReadBudget read_budget;
};

// An event loop and the calls that it owns. For the loop's thread only.
class Lane {
 public:
  Lane(LaneCommons& commons, std::unique_ptr<grpc::ServerCompletionQueue> queue,
       std::chrono::nanoseconds spin);
  ~Lane();

  LaneCommons& commons() { return commons_; }
  EventLoop& loop() { return loop_; }
  AppendGate& gate() { return gate_; }

  // Takes calls of `method`, which must outlive the lane, from now on.
  void Serve(const Method& method);
  // Any thread, once each. The first refuses new calls and asks the rest to
  // end. The second, after the server's shutdown, ends the loop once they have.
  void Drain() { loop_.Post(drain_); }
  void Close() { loop_.Post(close_); }

 private:
  friend class Call;

  void OnDrain();
  void OnClose();
  void QuitIfDone();

  LaneCommons& commons_;
  EventLoop loop_;
  AppendGate gate_;
  std::list<std::unique_ptr<Call>> calls_;
  bool draining_ = false;
  bool closing_ = false;
  Event drain_ = Event::To<&Lane::OnDrain>(this);
  Event close_ = Event::To<&Lane::OnClose>(this);
};

// One RPC. Its lane's thread runs it, unless a subclass says otherwise. It
// calls End() only when gRPC, the engine and the workers have all let go of it,
// so a cancellation never frees anything by itself.
class Call {
 public:
  virtual ~Call() = default;

 protected:
  Call(Lane& lane, const Method& method) : lane_(lane), method_(method) {}

  // Asks gRPC for the method's next call, which fires `arrived`.
  virtual void Await(Event& arrived) = 0;
  // One of these two follows its arrival.
  virtual void Start() = 0;
  virtual void Finish(const absl::Status& status) = 0;
  // The daemon is stopping. Must not call End().
  virtual void Drain() {}

  // Finish(), for a failure that the engine has not seen, and so not counted.
  void Refuse(const absl::Status& status);
  // Destroys the call.
  void End();

  Lane& lane() { return lane_; }
  grpc::ServerContext& context() { return context_; }
  security::Caller& caller() { return caller_; }

  void AwaitUnary(grpc::ByteBuffer& request,
                  grpc::ServerAsyncResponseWriter<grpc::ByteBuffer>& responder,
                  Event& arrived);
  void AwaitServerStream(grpc::ByteBuffer& request,
                         grpc::ServerAsyncWriter<grpc::ByteBuffer>& writer,
                         Event& arrived);
  void AwaitBidiStream(
      grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>& stream,
      Event& arrived);

 private:
  friend class Lane;

  void OnArrival(bool ok);
  // The one gate that every call passes.
  absl::Status Admit();
  std::atomic<size_t>& population();

  Lane& lane_;
  const Method& method_;
  std::list<std::unique_ptr<Call>>::iterator place_;
  bool admitted_ = false;
  grpc::ServerContext context_;
  const grpc::ByteBuffer* lone_request_ = nullptr;
  security::Caller caller_{lane_.commons_.guard, {}};
  Event arrived_ = Event::To<&Call::OnArrival>(this);
};

// What a call gets when the daemon is stopping.
absl::Status StoppingError();

// Empties `message`, and returns its bytes in one piece. They last until the
// thread's next call. A message of more than `max_bytes` is refused.
absl::StatusOr<std::string_view> TakeBytes(grpc::ByteBuffer& message,
                                           size_t max_bytes);

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_GRPC_CALL_H_
