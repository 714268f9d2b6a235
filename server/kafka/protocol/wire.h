// Kafka's encoding of fields. A message is a struct that names its fields once,
// for reading and for writing:
//
//   void Fields(Wire& wire) {
//     wire(name, partitions);
//     wire.Since(3, int32_t{0});  // Written as 0, and dropped when it is read.
//   }

#ifndef FIRMLOG_SERVER_KAFKA_PROTOCOL_WIRE_H_
#define FIRMLOG_SERVER_KAFKA_PROTOCOL_WIRE_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace firmlog::kafka {

// In all the arrays of one request.
inline constexpr size_t kMaxRequestElements = 50'000;

using NullableString = std::optional<std::string>;

// Bytes that mean nothing to the daemon.
struct Blob {
  std::string bytes;

  bool operator==(const Blob&) const = default;
};
// The same, borrowed from the request or by the response.
struct BlobView {
  std::string_view bytes;
};

// Reads untrusted bytes. After a fault it gives zeros, and is no longer ok().
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  bool ok() const { return ok_; }
  std::string_view rest() const { return rest_; }
  void Fail() {
    ok_ = false;
    rest_ = {};
  }

  std::string_view Take(size_t size) {
    if (size > rest_.size()) {
      Fail();
      return {};
    }
    const std::string_view taken(rest_.data(), size);
    rest_.remove_prefix(size);
    return taken;
  }
  template <std::integral Number>
  Number Big() {
    uint64_t number = 0;
    for (const char byte : Take(sizeof(Number)))
      number = number << 8 | static_cast<uint8_t>(byte);
    return static_cast<Number>(number);
  }
  uint64_t Varint() {
    uint64_t number = 0;
    for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const auto byte = static_cast<uint8_t>(rest_.front());
      rest_.remove_prefix(1);
      number |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return number;
    }
    Fail();
    return 0;
  }
  int64_t ZigZag() {
    const uint64_t number = Varint();
    return static_cast<int64_t>(number >> 1 ^ -(number & 1));
  }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

inline constexpr size_t kMaxVarintBytes = 10;

// These three return the end of what they have stored.
template <std::integral Number>
char* StoreBig(Number number, char* to) {
  for (size_t i = sizeof(number); i > 0; --i) {
    *to++ = static_cast<char>(static_cast<uint64_t>(number) >> 8 * (i - 1));
  }
  return to;
}
inline char* StoreVarint(uint64_t number, char* to) {
  for (; number >= 0x80; number >>= 7) *to++ = static_cast<char>(number | 0x80);
  *to++ = static_cast<char>(number);
  return to;
}
inline char* StoreZigZag(int64_t number, char* to) {
  return StoreVarint(
      static_cast<uint64_t>(number) << 1 ^ static_cast<uint64_t>(number >> 63),
      to);
}

// It reads a null as empty where the field cannot be null. One thread.
class Wire {
 public:
  // A flexible version has shorter lengths, and tagged fields after each
  // struct.
  struct Form {
    int16_t version = 0;
    bool is_flexible = false;
  };

  // These borrow their first argument. The second appends to it.
  Wire(ByteReader& in, Form form) : in_(&in), form_(form) {}
  Wire(std::string& out, Form form) : out_(&out), form_(form) {}

  // A large BlobView is then left out of what is written, and noted here with
  // its place in that.
  using Gaps = std::vector<std::pair<size_t, std::string_view>>;
  void LeaveGaps(Gaps* gaps) { gaps_ = gaps; }

  int version() const { return form_.version; }

  size_t elements_read() const { return kMaxRequestElements - elements_left_; }

  template <typename... Types>
  void operator()(Types&&... fields) {
    (Field(fields), ...);
  }
  template <typename... Types>
  void Since(int first_version, Types&&... fields) {
    if (version() >= first_version) (*this)(fields...);
  }
  // Writes none, and skips those that it reads.
  void TaggedFields();

 private:
  template <std::integral Number>
  void Field(Number& number) {
    if (in_ != nullptr) {
      number = in_->Big<Number>();
    } else {
      out_->resize(out_->size() + sizeof(number));
      StoreBig(number, &*(out_->end() - sizeof(number)));
    }
  }
  template <typename Enum>
    requires std::is_enum_v<Enum>
  void Field(Enum& value) {
    auto number = static_cast<std::underlying_type_t<Enum>>(value);
    Field(number);
    value = static_cast<Enum>(number);
  }
  void Field(std::string& text);
  void Field(NullableString& text);
  void Field(Blob& blob);
  void Field(BlobView& blob);

  template <typename Element>
  void Field(std::vector<Element>& array) {
    Elements(Length(array.size(), sizeof(int32_t)).value_or(0), array);
  }
  template <typename Element>
  void Field(std::optional<std::vector<Element>>& array) {
    const auto size = Length(
        array ? std::optional(array->size()) : std::nullopt, sizeof(int32_t));
    if (size) Elements(*size, array ? *array : array.emplace());
  }
  template <typename Element>
  void Elements(size_t size, std::vector<Element>& array) {
    if (in_ != nullptr) array.resize(Afford(size));
    for (Element& element : array) Field(element);
  }

  template <typename Struct>
    requires requires(Struct fields, Wire wire) { fields.Fields(wire); }
  void Field(Struct& fields) {
    fields.Fields(*this);
    TaggedFields();
  }

  // Each writes its argument or reads another, and returns that.
  std::optional<size_t> Length(std::optional<size_t> length, size_t width);
  std::optional<std::string_view> Bytes(std::optional<std::string_view> bytes,
                                        size_t width);
  // Returns `elements`, or fails and returns 0.
  size_t Afford(size_t elements);

  ByteReader* in_ = nullptr;
  std::string* out_ = nullptr;
  Gaps* gaps_ = nullptr;
  const Form form_;
  size_t elements_left_ = kMaxRequestElements;
};

}  // namespace firmlog::kafka

#endif  // FIRMLOG_SERVER_KAFKA_PROTOCOL_WIRE_H_
