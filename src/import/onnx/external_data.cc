#include "import/onnx/external_data.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/file.h"

namespace tael::onnx {
namespace {

namespace fs = std::filesystem;

uint64_t count_of(const std::map<std::string, std::string>& entries, const std::string& key,
                  uint64_t fallback) {
  const auto entry = entries.find(key);
  if (entry == entries.end()) return fallback;
  const std::string& text = entry->second;
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  check_model(error == std::errc() && end == text.data() + text.size(),
              "the {} of its external data is '{}', which is not a count of bytes", key, text);
  return count;
}

bool lies_within(const fs::path& file, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

Buffer ExternalData::read(const std::map<std::string, std::string>& entries, int64_t size) {
  const auto location = entries.find("location");
  check_model(location != entries.end(), "its external data has no location");
  const uint64_t length = count_of(entries, "length", size);
  check_model(length == size, "its external data has {} bytes, but its shape needs {}", length,
              size);
  const Buffer& file = open(location->second);
  return at_place(location->second,
                  [&] { return file.slice(count_of(entries, "offset", 0), length); });
}

const Buffer& ExternalData::open(const std::string& location) {
  if (const auto known = files_.find(location); known != files_.end()) return known->second;

  const auto refuse_unless = [&](bool inside) {
    check_model(inside, "its external data '{}' lies outside the model's folder: move it there",
                location);
  };
  const fs::path relative = fs::path(location).lexically_normal();
  refuse_unless(!relative.empty() && relative.is_relative() && *relative.begin() != "..");

  std::error_code error;
  const fs::path folder = fs::absolute(model_path_, error).parent_path();
  const fs::path file = fs::canonical(folder / relative, error);
  if (error || !fs::is_regular_file(file, error)) {
    fail(ErrorCode::NotFound, "its weights are in the file '{}', which is not beside the model",
         location);
  }
  // A download cache links both the model and its data into one store, which then counts as home.
  refuse_unless(lies_within(file, fs::canonical(folder, error)) ||
                lies_within(file, fs::canonical(model_path_, error).parent_path()));
  return files_[location] = map_file(file);
}

}  // namespace tael::onnx
