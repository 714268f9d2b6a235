#include "server/kafka/protocol/wire.h"

#include <array>

namespace firmlog::kafka {

void Wire::TaggedFields() {
  if (!form_.is_flexible) return;
  if (in_ == nullptr) return out_->push_back(0);
  for (uint64_t count = in_->Varint(); count > 0 && in_->ok(); --count) {
    in_->Varint();
    in_->Take(in_->Varint());
  }
}

void Wire::Field(std::string& text) {
  const auto bytes = Bytes(text, sizeof(int16_t));
  if (in_ != nullptr) text = bytes.value_or("");
}

void Wire::Field(NullableString& text) {
  const auto bytes = Bytes(text, sizeof(int16_t));
  if (in_ != nullptr) text = bytes;
}

void Wire::Field(Blob& blob) {
  const auto bytes = Bytes(blob.bytes, sizeof(int32_t));
  if (in_ != nullptr) blob.bytes = bytes.value_or("");
}

void Wire::Field(BlobView& blob) {
  constexpr size_t kWorthItsOwnWrite = size_t{64} << 10;
  if (gaps_ != nullptr && blob.bytes.size() >= kWorthItsOwnWrite) {
    Length(blob.bytes.size(), sizeof(int32_t));
    gaps_->emplace_back(out_->size(), blob.bytes);
    return;
  }
  blob.bytes = Bytes(blob.bytes, sizeof(int32_t)).value_or("");
}

std::optional<size_t> Wire::Length(std::optional<size_t> length, size_t width) {
  const bool is_short = width == sizeof(int16_t);
  if (in_ == nullptr) {
    const int32_t number = length ? static_cast<int32_t>(*length) : -1;
    std::array<char, kMaxVarintBytes> bytes{};
    char* const to = bytes.data();
    out_->append(to, form_.is_flexible ? StoreVarint(number + 1, to)
                     : is_short ? StoreBig(static_cast<int16_t>(number), to)
                                : StoreBig(number, to));
    return length;
  }
  const int64_t number = form_.is_flexible
                             ? static_cast<int64_t>(in_->Varint() - 1)
                         : is_short ? in_->Big<int16_t>()
                                    : in_->Big<int32_t>();
  if (number < -1 || number > (is_short ? INT16_MAX : INT32_MAX)) in_->Fail();
  if (!in_->ok() || number == -1) return std::nullopt;
  return number;
}

std::optional<std::string_view> Wire::Bytes(
    std::optional<std::string_view> bytes, size_t width) {
  const auto size =
      Length(bytes ? std::optional(bytes->size()) : std::nullopt, width);
  if (!size) return std::nullopt;
  if (in_ != nullptr) return in_->Take(*size);
  out_->append(*bytes);
  return bytes;
}

size_t Wire::Afford(size_t elements) {
  if (elements > elements_left_ || elements > in_->rest().size()) {
    in_->Fail();
    return 0;
  }
  elements_left_ -= elements;
  return elements;
}

}  // namespace firmlog::kafka
