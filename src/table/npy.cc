#include "table/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <vector>

#include "base/arithmetic.h"
#include "base/utf8.h"
#include "table/convert.h"

namespace tael {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

constexpr std::array<std::pair<std::string_view, DType>, 12> kTypeCodes = {{
    {"b1", DType::Bool},
    {"u1", DType::U8},
    {"i1", DType::I8},
    {"u2", DType::U16},
    {"i2", DType::I16},
    {"u4", DType::U32},
    {"i4", DType::I32},
    {"u8", DType::U64},
    {"i8", DType::I64},
    {"f2", DType::F16},
    {"f4", DType::F32},
    {"f8", DType::F64},
}};

void expect_header(bool holds) {
  if (!holds) fail(ErrorCode::InvalidArgument, "the .npy header is damaged or cut short");
}

// The header is a Python dictionary. Returns what follows the key and its colon.
std::string_view text_after(std::string_view header, std::string_view key) {
  size_t at = header.find(key);
  if (at != header.npos) at = header.find_first_not_of("'\": ", at + key.size());
  expect_header(at != header.npos);
  return header.substr(at);
}

void parse_type(std::string_view text, NpyHeader& header) {
  if (text.starts_with('[')) {
    fail(ErrorCode::Unsupported,
         "structured arrays are not supported; save a plain array, or a CSV file");
  }
  text = text.substr(0, text.find_first_of("'\""));
  expect_header(text.size() >= 2);
  header.big_endian = text[0] == '>';
  const std::string_view code = text.substr(1);
  if (code[0] == 'U' || code[0] == 'S') {
    uint32_t length = 0;
    std::from_chars(code.data() + 1, code.data() + code.size(), length);
    expect_header(length > 0);
    header.dtype = DType::String;
    header.wide_characters = code[0] == 'U';
    header.item_size = size_t{length} * (header.wide_characters ? 4 : 1);
    return;
  }
  if (code[0] == 'O') {
    fail(ErrorCode::Unsupported,
         "the array holds pickled Python objects; save array.astype(float) or array.astype(str)");
  }
  const auto* known = std::ranges::find(kTypeCodes, code, [](auto& entry) { return entry.first; });
  if (known == kTypeCodes.end())
    fail(ErrorCode::Unsupported, "the element type '{}' is not supported", text);
  header.dtype = known->second;
  header.item_size = element_size(header.dtype);
}

Shape parse_shape(std::string_view text) {
  expect_header(text.starts_with('(') && text.find(')') != text.npos);
  text = text.substr(1, text.find(')') - 1);
  Shape shape;
  // Python 2 wrote "3L".
  for (size_t at = 0; (at = text.find_first_not_of(", L", at)) != text.npos;) {
    int64_t extent = 0;
    const auto [stop, error] = std::from_chars(&text[at], text.data() + text.size(), extent);
    expect_header(error == std::errc() && extent >= 0);
    shape.push_back(extent);
    at = stop - text.data();
  }
  return shape;
}

Buffer byte_swapped(const Buffer& data, size_t unit) {
  Buffer swapped = Buffer::copy_of(data.bytes());
  for (size_t at = 0; at < swapped.size(); at += unit)
    std::reverse(swapped.data() + at, swapped.data() + at + unit);
  return swapped;
}

Buffer to_row_major(const Buffer& data, const Shape& shape, size_t item_size) {
  Buffer rows = Buffer::allocate(data.size());
  for (size_t stored = 0; stored * item_size < data.size(); ++stored) {
    size_t rest = stored;
    size_t index = 0;
    for (const int64_t extent : shape) {
      index = index * extent + rest % extent;
      rest /= extent;
    }
    std::memcpy(rows.data() + index * item_size, data.data() + stored * item_size, item_size);
  }
  return rows;
}

// NumPy pads each string with zeros.
Tensor decode_strings(const NpyHeader& header, const Buffer& data) {
  std::vector<std::string> strings(data.size() / header.item_size);
  for (size_t i = 0; i < strings.size(); ++i) {
    const std::string_view item = data.text().substr(i * header.item_size, header.item_size);
    if (header.wide_characters) {
      for (size_t at = 0; at < item.size(); at += 4) {
        char32_t character = 0;
        std::memcpy(&character, &item[at], 4);
        append_utf8(character, strings[i]);
      }
    } else {
      strings[i] = item;
    }
    strings[i].erase(strings[i].find_last_not_of('\0') + 1);
  }
  return Tensor::of_strings(header.shape, strings);
}

void write_header(std::string_view type_code, const Shape& shape, OutputFile& file) {
  std::string text = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': (", type_code);
  for (const int64_t extent : shape) text += fmt::format("{},", extent);
  text += ")}";
  constexpr int64_t kPrefix = 10;  // The magic, the version and the header's length.
  text.resize(round_up(kPrefix + std::ssize(text) + 1, 64) - kPrefix, ' ');
  text.back() = '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(text.size() % 256),
                                          static_cast<char>(text.size() / 256)};
  file.write(std::string(kMagic) + version_and_length + text);
}

void write_strings(const TensorView& tensor, OutputFile& file) {
  std::vector<std::u32string> strings;
  size_t width = 1;
  for (const std::string_view text : tensor.values<std::string_view>())
    width = std::max(width, strings.emplace_back(to_utf32(text)).size());
  std::u32string padded;
  for (const std::u32string& text : strings) padded.append(text).append(width - text.size(), 0);
  write_header(fmt::format("U{}", width), tensor.shape, file);
  file.write(std::as_bytes(std::span(padded)));
}

}  // namespace

bool is_npy(std::string_view start) { return start.starts_with(kMagic); }

NpyHeader parse_npy_header(std::string_view start) {
  if (!is_npy(start)) {
    fail(ErrorCode::InvalidArgument, "{}; save one array with numpy.save",
         start.starts_with("PK") ? "this is a .npz or zip archive" : "this is not a .npy file");
  }
  expect_header(start.size() >= 12);
  const int version = static_cast<unsigned char>(start[6]);
  if (version < 1 || version > 3)
    fail(ErrorCode::Unsupported, "version {} of the .npy format is not supported", version);
  const size_t length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &start[8], length_bytes);

  NpyHeader header;
  header.data_offset = 8 + length_bytes + length;
  expect_header(header.data_offset <= start.size());
  const std::string_view text = start.substr(8 + length_bytes, length);
  parse_type(text_after(text, "descr"), header);
  header.fortran_order = text_after(text, "fortran_order").starts_with("True");
  header.shape = parse_shape(text_after(text, "shape"));
  return header;
}

Tensor decode_npy(const NpyHeader& header, const Buffer& data) {
  auto expected = static_cast<int64_t>(header.item_size);
  for (const int64_t extent : header.shape) expected = checked_multiply(expected, extent);
  if (expected != data.size()) {
    fail(ErrorCode::InvalidArgument, "the shape {} needs {} bytes of data, but the file has {}",
         format_shape(header.shape), expected, data.size());
  }
  Buffer native = data;
  if (header.big_endian && (header.dtype != DType::String || header.wide_characters))
    native = byte_swapped(native, header.wide_characters ? 4 : header.item_size);
  if (header.fortran_order) native = to_row_major(native, header.shape, header.item_size);
  if (header.dtype == DType::String) return decode_strings(header, native);
  if (header.dtype == DType::Bool &&
      std::ranges::any_of(native.bytes(), [](std::byte b) { return b > std::byte{1}; })) {
    fail(ErrorCode::InvalidArgument, "a bool element is neither 0 nor 1");
  }
  return {header.dtype, header.shape, native};
}

Tensor read_npy(const std::string& path) {
  const Buffer bytes = map_file(path);
  return at_place(path, [&] {
    const NpyHeader header = parse_npy_header(bytes.text());
    return decode_npy(header, bytes.slice(header.data_offset, bytes.size() - header.data_offset));
  });
}

void write_npy_header(DType dtype, const Shape& shape, OutputFile& file) {
  const auto* known =
      std::ranges::find(kTypeCodes, dtype, [](auto& entry) { return entry.second; });
  write_header(known->first, shape, file);
}

void write_npy(const TensorView& tensor, OutputFile& file) {
  if (tensor.dtype == DType::String) return write_strings(tensor, file);
  if (tensor.dtype == DType::BF16)
    return write_npy(convert(Tensor::copy_of(tensor), DType::F32).view(), file);
  write_npy_header(tensor.dtype, tensor.shape, file);
  file.write(
      std::span(static_cast<const std::byte*>(tensor.data), byte_size(tensor.dtype, tensor.shape)));
}

}  // namespace tael
