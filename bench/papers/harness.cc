#include "bench/papers/harness.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <stdexcept>
#include <system_error>

#include "pmem/bytes.h"

namespace firmlog::bench {
namespace {

constexpr size_t kPayloads = 61;

alignas(kLineBytes) constexpr auto kPayloadBytes = [] {
  std::array<char, pmem::kBlockBytes + kPayloads * kLineBytes> bytes{};
  for (size_t i = 0; i < bytes.size(); ++i) {
    bytes[i] = static_cast<char>(Mix(Mix(i + 1)));
  }
  return bytes;
}();

bool IsDax(const Plan& plan) { return plan.medium->traits().name == "dax"; }

pmem::Mapping MapOver(size_t bytes, int flags, int fd) {
  pmem::Mapping mapping = Must(pmem::Mapping::Reserve(bytes));
  RequireCall(mmap(mapping.data(), bytes, PROT_READ | PROT_WRITE,
                   flags | MAP_FIXED, fd, 0) != MAP_FAILED,
              "map memory");
  return mapping;
}

pmem::Mapping MapArena(const Plan& plan, size_t bytes) {
  if (IsDax(plan)) {
    return MapFile(plan, NewWrittenFile(plan.memory + "/arena", bytes).get(),
                   bytes);
  }
  pmem::Mapping mapping = MapOver(bytes, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  madvise(mapping.data(), bytes, MADV_HUGEPAGE);
  return mapping;
}

}  // namespace

void Require(bool condition, std::string_view complaint) {
  if (!condition) throw std::runtime_error(std::string(complaint));
}

void RequireCall(bool succeeded, std::string_view action) {
  if (succeeded) return;
  const int error = errno;
  throw std::system_error(error, std::system_category(),
                          "cannot " + std::string(action));
}

void Report(const std::string& panel, const std::string& series, size_t x,
            double value) {
  std::printf(R"({"panel":"%s","series":"%s","x":%zu,"value":%.6g})"
              "\n",
              panel.c_str(), series.c_str(), x, value);
}

std::string_view Payload(size_t number, size_t size) {
  FIRMLOG_CHECK(size <= pmem::kBlockBytes);
  return {kPayloadBytes.data() + number % kPayloads * kLineBytes, size};
}

pmem::UniqueFd NewFile(const std::string& path) {
  unlink(path.c_str());
  pmem::UniqueFd file(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600));
  RequireCall(file.valid(), "create " + path);
  return file;
}

pmem::UniqueFd NewWrittenFile(const std::string& path, size_t bytes) {
  pmem::UniqueFd file = NewFile(path);
  // A block at a time: larger writes make larger units in the page cache, and
  // each later sync would pay for a whole one.
  const std::array<char, pmem::kBlockBytes> zeros{};
  for (size_t at = 0; at < bytes; at += zeros.size()) {
    RequireCall(
        pwrite(file.get(), zeros.data(), zeros.size(), at) == std::ssize(zeros),
        "fill a file");
  }
  RequireCall(fsync(file.get()) == 0, "sync " + path);
  return file;
}

pmem::Mapping MapFile(const Plan& plan, int fd, size_t bytes) {
  return MapOver(bytes,
                 IsDax(plan) ? MAP_SHARED_VALIDATE | MAP_SYNC : MAP_SHARED, fd);
}

void ZeroLines(std::span<char> memory) {
  const std::array<char, kLineBytes> zeros{};
  for (size_t at = 0; at < memory.size(); at += kLineBytes) {
    RealCpu::Stream(&memory[at], zeros.data(), kLineBytes);
  }
  RealCpu::Fence();
}

Arena::Arena(const Plan& plan, size_t bytes)
    : bytes_(pmem::AlignUp(bytes, pmem::kBlockBytes)),
      mapping_(MapArena(plan, bytes_)) {
  ZeroLines(span());
}

}  // namespace firmlog::bench
