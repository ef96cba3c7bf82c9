#include "torch/layout.h"

#include <array>
#include <cstring>
#include <string>

#include "core/text.h"
#include "python/memory.h"

namespace gp::torch {

// c10::IValue.
struct Layout::Value {
  int64_t payload;
  uint32_t tag;
};

namespace {

// From TensorImpl's count of dimensions: its sizes, its count of elements and its type.
constexpr size_t kSizesAt = 8, kElementsAt = 96, kTypeAt = 104;
constexpr size_t kInlineDimensions = 5, kLongestList = 8;
enum Word : int64_t { kOther, kTensor, kNumber, kOpen, kClose };

// In the order of c10::ScalarType.
constexpr const char* kTypes[] = {
    "uint8",           "int8",           "int16",    "int32",       "int64",
    "float16",         "float32",        "float64",  "complex32",   "complex64",
    "complex128",      "bool",           "qint8",    "quint8",      "qint32",
    "bfloat16",        "quint4x2",       "quint2x4", "bits1x8",     "bits2x4",
    "bits4x2",         "bits8",          "bits16",   "float8_e5m2", "float8_e4m3fn",
    "float8_e5m2fnuz", "float8_e4m3fnuz"};

template <class T, class Address>
T field(Address object, size_t offset) {
  T value;
  std::memcpy(&value, reinterpret_cast<const char*>(object) + offset, sizeof value);
  return value;
}

// Zeros if the memory is not there.
template <class T, size_t Count, class Address>
std::array<T, Count> peek(Address object, size_t offset) {
  std::array<T, Count> values{};
  bool is_there =
      py_read_fresh(reinterpret_cast<const char*>(object) + offset, &values, sizeof values);
  return is_there ? values : std::array<T, Count>{};
}

// The first offset of a word that passes the test, or 0.
template <class Test>
size_t offset_where(Test test) {
  for (size_t offset = 8; offset < 512; offset += 8) {
    if (test(offset)) return offset;
  }
  return 0;
}

}  // namespace

std::optional<Layout> Layout::of_probe(const RecordFunction& probe) {
  Layout layout;
  std::array<Value, 4> values{};
  layout.inputs_ = offset_where([&](size_t at) {
    auto [sequence, first, count] = peek<int64_t, 3>(&probe, at - 8);
    if (sequence != -1 || count != 4) return false;
    values = peek<Value, 4>(first, 0);
    return values[1].payload == 1234567;
  });
  if (!layout.inputs_) return std::nullopt;
  layout.tensor_ = values[0].tag, layout.integer_ = values[1].tag;
  layout.boolean_ = values[2].tag, layout.list_ = values[3].tag;

  // A vector of outputs comes between, and in later versions a map, which has one bucket at first.
  bool has_keywords = peek<int64_t, 1>(&probe, layout.inputs_ + 24)[0] == 1;
  layout.forward_thread_ = layout.inputs_ + 40 + 56 * has_keywords;
  layout.sizes_ = offset_where([&, tensor = values[0].payload](size_t at) {
    return peek<int64_t, 4>(tensor, at) == std::array<int64_t, 4>{3, 3, 5, 7} &&
           peek<int64_t, 1>(tensor, at + kElementsAt)[0] == 105 &&
           peek<uint16_t, 1>(tensor, at + kTypeAt)[0] == 7;
  });
  layout.elements_ = offset_where([&](size_t at) {
    auto [first, last] = peek<uint64_t, 2>(values[3].payload, at);
    return last - first == sizeof(Value) && peek<Value, 1>(first, 0)[0].payload == 89;
  });
  bool is_whole =
      layout.sizes_ && layout.elements_ &&
      py_read_fresh(reinterpret_cast<const char*>(&probe) + layout.forward_thread_, &values, 8);
  return is_whole ? std::optional(layout) : std::nullopt;
}

int64_t Layout::sequence(const RecordFunction& call) const {
  return field<int64_t>(&call, inputs_ - 8);
}

uint64_t Layout::forward_thread(const RecordFunction& call) const {
  return field<uint64_t>(&call, forward_thread_);
}

void Layout::read_inputs(const RecordFunction& call, bool scalars,
                         std::vector<int64_t>& words) const {
  const auto* values = field<const Value*>(&call, inputs_);
  for (size_t i = 0; i < field<size_t>(&call, inputs_ + 8); ++i) read(values[i], scalars, words);
}

// PyTorch's own accessors would call into Python for some tensors, and throw for others.
void Layout::read(const Value& value, bool scalars, std::vector<int64_t>& words) const {
  if (value.tag == tensor_) {
    const size_t count = field<size_t>(value.payload, sizes_);
    const auto* sizes = count <= kInlineDimensions
                            ? reinterpret_cast<const int64_t*>(value.payload + sizes_ + kSizesAt)
                            : field<const int64_t*>(value.payload, sizes_ + kSizesAt);
    words.push_back(kTensor);
    words.push_back(field<uint16_t>(value.payload, sizes_ + kTypeAt));
    words.push_back(count);
    for (size_t i = 0; i < count; ++i) words.push_back(sizes[i]);
  } else if (value.tag == list_) {
    const auto* first = field<const Value*>(value.payload, elements_);
    const auto* last = field<const Value*>(value.payload, elements_ + 8);
    if (scalars) words.push_back(kOpen);
    if (last - first <= static_cast<ptrdiff_t>(kLongestList)) {
      for (; first != last; ++first) read(*first, scalars, words);
    }
    if (scalars) words.push_back(kClose);
  } else if (scalars && (value.tag == integer_ || value.tag == boolean_)) {
    words.push_back(kNumber);
    words.push_back(value.tag == integer_ ? value.payload : value.payload & 1);
  } else if (scalars) {
    words.push_back(kOther);
  }
}

gp_text spelt(const std::vector<int64_t>& words) {
  std::string text;
  bool is_inside = false;
  for (auto next = words.begin(); next != words.end();) {
    const int64_t word = *next++;
    if (word != kClose && !text.empty() && text.back() != '(') text += is_inside ? ',' : ' ';
    if (word == kOpen || word == kClose) text += (is_inside = word == kOpen) ? '(' : ')';
    if (word == kNumber) text += std::to_string(*next++);
    if (word == kOther) text += '_';
    if (word != kTensor) continue;
    const size_t type = *next++, count = *next++;
    const bool is_named = type < std::size(kTypes);
    if (!is_named && count == 1 && *next == 0) {
      text += '_';  // An undefined tensor stands for None.
    } else {
      text += std::string(is_named ? kTypes[type] : "tensor") + '[';
      for (size_t i = 0; i < count; ++i) text += (i ? "," : "") + std::to_string(next[i]);
      text += ']';
    }
    next += count;
  }
  return intern(text);
}

}  // namespace gp::torch
