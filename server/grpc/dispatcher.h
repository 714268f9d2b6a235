// The one gate that every call passes, on its way to its method.

#ifndef FIRMLOG_SERVER_GRPC_DISPATCHER_H_
#define FIRMLOG_SERVER_GRPC_DISPATCHER_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/grpc/access.h"
#include "server/grpc/rpc.h"
#include "server/grpc/unary_methods.h"

namespace firmlog::server {

// Thread-safe.
class Dispatcher {
 public:
  // `commons` must outlive it.
  Dispatcher(Commons& commons, std::vector<UnaryMethod> unary);

  // See net::Server::Options. `gate` is that of the call's loop.
  net::Routine Serve(AppendGate& gate, net::Call& call);
  net::Trailers Refuse(std::string_view path, const absl::Status& why);

  bool idle() const;

 private:
  // They are counted apart.
  enum Kind : uint8_t {
    kUnary,
    kSession,
    kWork,
    kRead,
    kHealth,
    kReflection,
    kKinds
  };

  struct Method {
    Kind kind = kUnary;
    bool appends = false;
    MethodAccess access;
    // 0 if the routine takes its own input.
    size_t max_request_bytes = 0;
    std::function<net::Routine(Rpc&)> serve;
    // If not 0, the field of its request that may hold a long key.
    int key_field = 0;
  };

  // Counts a call, or its bytes, while it lives.
  class Seat {
   public:
    explicit Seat(std::atomic<size_t>& count, size_t size = 1)
        : count_(count), size_(size), number_(count += size) {}
    Seat(const Seat&) = delete;
    Seat& operator=(const Seat&) = delete;
    ~Seat() { count_ -= size_; }

    size_t number() const { return number_; }

   private:
    std::atomic<size_t>& count_;
    const size_t size_;
    const size_t number_;
  };

  void Define(const std::string& path, Kind kind, size_t max_request_bytes,
              std::function<net::Routine(Rpc&)> serve);
  void AllowLongKey(const std::string& path, int key_field);
  absl::Status Admit(const Method& method, Rpc& rpc, std::optional<Seat>& seat);
  static absl::Status TakeRequest(const Method& method, Rpc& rpc);
  absl::Status AdmitLongKey(const Rpc& rpc, std::optional<Seat>& seat);

  Commons& commons_;
  const std::vector<UnaryMethod> unary_;
  absl::flat_hash_map<std::string, Method> methods_;  // By path.
  std::array<std::atomic<size_t>, kKinds> calls_{};
  std::atomic<size_t> long_request_bytes_ = 0;
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_GRPC_DISPATCHER_H_
