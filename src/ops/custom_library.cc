#include "ops/custom_library.h"

#include <atomic>
#include <filesystem>
#include <forward_list>
#include <map>
#include <mutex>

#include <dlfcn.h>

#include "base/error.h"
#include "base/file.h"
#include "base/hash.h"

namespace tael {
namespace {

// A list that only grows, at its front, so that readers need no lock.
struct Entry {
  std::string name;
  const TaelOp* op;
  const Entry* next;
};
std::atomic<const Entry*> newest = nullptr;

void add(const TaelOp& op) {
  if (op.interface_version != TAEL_OP_INTERFACE) {
    fail(ErrorCode::Unsupported, "it is built for version {} of the interface, and this is {}",
         op.interface_version, TAEL_OP_INTERFACE);
  }
  if (!op.domain || !*op.domain || !op.name || !op.describe || !op.compute)
    fail(ErrorCode::InvalidArgument, "an operator lacks its domain, its name or a function");

  static std::mutex mutex;
  static auto& entries = *new std::forward_list<Entry>;  // Threads may outlive static objects.
  const std::scoped_lock lock(mutex);
  const TaelOp* known = find_custom_op(full_name(op));
  if (known == &op) return;
  if (known) fail(ErrorCode::InvalidArgument, "another library already has {}", full_name(op));
  newest = &entries.emplace_front(Entry{full_name(op), &op, newest});
}

// dlopen would give the library that it has already, and so the old code's results.
void refuse_if_replaced(const std::string& path) {
  static std::mutex mutex;
  static auto& checksums = *new std::map<std::string, uint64_t>;
  const uint64_t now = checksum(read_file(path).text());
  const std::scoped_lock lock(mutex);
  if (checksums.try_emplace(path, now).first->second == now) return;
  fail(ErrorCode::InvalidArgument,
       "the library has changed since this process loaded it, and only a new process can load it "
       "again");
}

}  // namespace

void load_op_library(const std::string& path) {
  at_place(path, [&] {
    // A bare name would be looked for among the system's libraries.
    std::error_code error;
    const std::string whole = std::filesystem::absolute(".", error) / path;
    void* library = dlopen(whole.c_str(), RTLD_NOW);
    if (!library) fail(ErrorCode::InvalidArgument, "cannot load the library: {}", dlerror());
    refuse_if_replaced(whole);
    const auto op_at = reinterpret_cast<decltype(&tael_op)>(dlsym(library, "tael_op"));
    if (!op_at) fail(ErrorCode::InvalidArgument, "the library does not export tael_op");
    for (int32_t index = 0; const TaelOp* op = op_at(index); ++index) add(*op);
  });
}

std::string full_name(const TaelOp& op) { return fmt::format("{}.{}", op.domain, op.name); }

const TaelOp* find_custom_op(std::string_view name) {
  for (const Entry* entry = newest; entry; entry = entry->next)
    if (entry->name == name) return entry->op;
  return nullptr;
}

}  // namespace tael
