#include "import/document/ubjson_writer.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "base/error.h"

namespace tael {
namespace {

template <class T>
constexpr char kMarkerOf =
    std::is_integral_v<T> ? (sizeof(T) == 4 ? 'l' : 'L') : (sizeof(T) == 4 ? 'd' : 'D');

}  // namespace

template <class T>
void UbjsonWriter::append(T value) {
  auto big_endian = std::bit_cast<std::array<char, sizeof(T)>>(value);
  std::ranges::reverse(big_endian);
  bytes_.append(big_endian.data(), big_endian.size());
}

void UbjsonWriter::append_length(size_t length) {
  bytes_ += length <= UINT8_MAX ? 'U' : 'L';
  if (length <= UINT8_MAX)
    bytes_ += static_cast<char>(length);
  else
    append(static_cast<int64_t>(length));
}

void UbjsonWriter::start(std::string_view key, char marker) {
  check_model(bytes_.size() <= most_bytes_, "the file is damaged: its parts overlap");
  if (!in_list_) {
    append_length(key.size());
    bytes_ += key;
  }
  bytes_ += marker;
}

void UbjsonWriter::container(std::string_view key, bool is_list, FunctionRef<void()> content) {
  start(key, is_list ? '[' : '{');
  const bool outer = std::exchange(in_list_, is_list);
  content();
  in_list_ = outer;
  bytes_ += is_list ? ']' : '}';
}

void UbjsonWriter::object(std::string_view key, FunctionRef<void()> members) {
  container(key, false, members);
}

void UbjsonWriter::list(std::string_view key, FunctionRef<void()> items) {
  container(key, true, items);
}

void UbjsonWriter::text(std::string_view key, std::string_view value) {
  start(key, 'S');
  append_length(value.size());
  bytes_ += value;
}

template <class T>
void UbjsonWriter::number(std::string_view key, T value) {
  start(key, kMarkerOf<T>);
  append(value);
}

template <class T>
void UbjsonWriter::numbers(std::string_view key, const std::vector<T>& values) {
  start(key, '[');
  bytes_ += {'$', kMarkerOf<T>, '#'};
  append_length(values.size());
  for (const T value : values) append(value);
}

template void UbjsonWriter::number(std::string_view, int32_t);
template void UbjsonWriter::number(std::string_view, int64_t);
template void UbjsonWriter::number(std::string_view, float);
template void UbjsonWriter::number(std::string_view, double);
template void UbjsonWriter::numbers(std::string_view, const std::vector<int32_t>&);
template void UbjsonWriter::numbers(std::string_view, const std::vector<int64_t>&);
template void UbjsonWriter::numbers(std::string_view, const std::vector<float>&);
template void UbjsonWriter::numbers(std::string_view, const std::vector<double>&);

}  // namespace tael
