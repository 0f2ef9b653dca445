#include "decision/engine/upload.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/strings.h"
#include "decision/crypto/base64.h"
#include "decision/features/packing.h"

namespace tael::decision {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostUploadedFiles = 10'000;
constexpr size_t kLongestUploadedName = 255;

// Such a name can mean only one place, and an upload can make no link that would lead from it.
bool is_plain_name(std::string_view name) {
  const fs::path path(name);
  const auto is_control = [](char letter) { return static_cast<unsigned char>(letter) < ' '; };
  return name.size() <= kLongestUploadedName && std::ranges::none_of(name, is_control) &&
         path.is_relative() && path.has_filename() && path.lexically_normal().native() == name &&
         *path.begin() != ".." && name != ".";
}

}  // namespace

Upload upload_of(const Decision& decision, const std::string& original) {
  Upload files;
  for (const auto& [name, file] : decision.files.all()) {
    const bool is_left_out = file.is_personal && file.bytes.size() == 0;
    const Buffer bytes = is_left_out ? read_file(fs::path(original) / name) : file.bytes;
    files.push_back({name, std::string(bytes.text())});
  }
  return files;
}

void write_upload(const Upload& files, JsonWriter& json) {
  json.begin_object();
  for (const UploadedFile& file : files) json.member(file.name, to_base64(file.bytes));
  json.end_object();
}

Upload read_upload(const JsonValue& files) {
  Upload upload;
  for (const JsonValue& file : files.as_object("'files'")) {
    const std::string name = in_quotes(file.key());
    std::optional<std::string> bytes = from_base64(file.as_string(name));
    if (!bytes) fail(ErrorCode::InvalidArgument, "{} is not in base64", name);
    upload.push_back({std::string(file.key()), *std::move(bytes)});
  }
  return upload;
}

std::string pack_upload(const Upload& files) {
  std::string packed;
  for (const UploadedFile& file : files) Packer(packed).text(file.name).text(file.bytes);
  return packed;
}

Upload unpack_upload(std::string_view packed) {
  Upload files;
  for (Unpacker unpacker(packed); !unpacker.is_done();)
    files.push_back({std::string(unpacker.text()), std::string(unpacker.text())});
  return files;
}

void save_upload(const Upload& files, const std::string& root) {
  if (files.size() > kMostUploadedFiles)
    fail(ErrorCode::InvalidArgument, "a version has at most {} files", kMostUploadedFiles);
  fs::create_directories(root);
  for (const UploadedFile& file : files) {
    const std::string name = in_quotes(file.name);
    if (!is_plain_name(file.name))
      fail(ErrorCode::InvalidArgument, "{} is not a plain name of a file within the folder", name);
    if (file.bytes.starts_with("\177ELF"))
      fail(ErrorCode::InvalidArgument, "{} is native code, which an upload may not carry", name);
    const fs::path place = fs::path(root) / file.name;
    std::error_code is_a_file;
    fs::create_directories(place.parent_path(), is_a_file);
    if (is_a_file || fs::exists(place))
      fail(ErrorCode::InvalidArgument, "{} clashes with the name of another file", name);
    OutputFile copy(place);
    copy.write(file.bytes);
    copy.commit();
  }
}

void require_all_read(const Upload& files, const Decision& decision) {
  for (const UploadedFile& file : files) {
    if (!decision.files.all().contains(file.name)) {
      fail(ErrorCode::InvalidArgument, "the decision does not read {}: leave it out",
           in_quotes(file.name));
    }
  }
}

}  // namespace tael::decision
