#include "backends/cuda/runtime/kernel_cache.h"

#include <cstdlib>
#include <filesystem>
#include <optional>

#include "base/error.h"
#include "base/file.h"
#include "base/hash.h"

// An entry is a line with the checksum of the rest, the text, a zero byte, and the compiled code.
// Holding the whole text makes a clash of names harmless, and lets people read what was generated.

namespace tael::cuda {
namespace {

constexpr size_t kFirstLineBytes = 17;

std::string first_line(std::string_view rest) { return fmt::format("{:016x}\n", checksum(rest)); }

std::optional<std::string> read_entry(const std::string& path, const std::string& text) {
  try {
    const Buffer bytes = read_file(path);
    if (bytes.size() <= kFirstLineBytes + text.size()) return std::nullopt;
    const std::string_view rest = bytes.text().substr(kFirstLineBytes);
    if (!bytes.text().starts_with(first_line(rest)) || !rest.starts_with(text + '\0'))
      return std::nullopt;
    return std::string(rest.substr(text.size() + 1));
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool write_entry(const std::string& folder, const std::string& path, const std::string& rest) {
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  try {
    OutputFile file(path);
    file.write(first_line(rest) + rest);
    file.commit();
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

std::string KernelCache::default_folder() {
  if (const char* chosen = std::getenv("TAEL_KERNEL_CACHE")) return chosen;
  const char* cache = std::getenv("XDG_CACHE_HOME");
  if (cache != nullptr && *cache == '/') return fmt::format("{}/tael/kernels", cache);
  const char* home = std::getenv("HOME");
  return home != nullptr && *home == '/' ? fmt::format("{}/.cache/tael/kernels", home) : "";
}

std::string KernelCache::get(const std::string& text, FunctionRef<std::string()> compile) const {
  if (folder_.empty()) return compile();
  const std::string path = fmt::format("{}/{:016x}.kernel", folder_, checksum(text));
  if (std::optional<std::string> kept = read_entry(path, text)) return *std::move(kept);
  std::string code = compile();
  write_entry(folder_, path, text + '\0' + code);
  return code;
}

}  // namespace tael::cuda
