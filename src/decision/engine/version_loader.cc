#include "decision/engine/version_loader.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "decision/engine/archive.h"
#include "decision/log/version_copies.h"

namespace tael::decision {
namespace {

namespace fs = std::filesystem;

// The sender knows the files by their names within the folder.
std::string without_root(std::string message, const std::string& root) {
  for (size_t at = message.find(root + '/'); at != message.npos; at = message.find(root + '/', at))
    message.erase(at, root.size() + 1);
  return message;
}

std::vector<fs::path> uploads_in(const std::string& folder) {
  std::error_code absent;
  return {fs::directory_iterator(folder, absent), fs::directory_iterator()};
}

}  // namespace

VersionLoader::VersionLoader(Stores& stores, std::shared_ptr<const Backend> backend,
                             ShareModel share_model)
    : stores_(stores),
      backend_(std::move(backend)),
      share_model_(std::move(share_model)),
      uploads_(fs::path(stores.folder()->path()) / "uploads") {}

VersionLoader::VersionPtr VersionLoader::held(const std::string& name, const std::string& hash) {
  const std::lock_guard lock(mutex_);
  const auto found = held_.find({hash, name});
  return found != held_.end() ? found->second.lock() : nullptr;
}

VersionLoader::VersionPtr VersionLoader::hold(std::shared_ptr<const Decision> decision) {
  if (VersionPtr same = held(decision->name, decision->version)) return same;
  VersionPtr version = std::make_shared<Version>(std::move(decision), stores_.vault());
  const std::lock_guard lock(mutex_);
  std::erase_if(held_, [](const auto& each) { return each.second.expired(); });
  if (version->decision().has_its_tables())
    held_[{version->hash(), version->decision().name}] = version;
  return version;
}

VersionLoader::VersionPtr VersionLoader::from_folder(const std::string& folder,
                                                     const std::string& name) {
  return hold(
      load_decision(folder, {.backend = backend_, .name = name, .share_model = share_model_}));
}

VersionLoader::VersionPtr VersionLoader::from_upload(const Upload& files, const std::string& name) {
  const std::lock_guard lock(uploads_mutex_);
  const std::string draft = fs::path(uploads_) / "partial";
  fs::remove_all(draft);
  VersionPtr version;
  const Status status = attempt([&] {
    save_upload(files, draft);
    if (!find_decision_file(draft)) fail(ErrorCode::InvalidArgument, "it has no decision.yaml");
    version = from_folder(draft, name);
    require_all_read(files, version->decision());
    const std::string place = fs::path(uploads_) / version->hash();
    const auto is_personal = [](const auto& file) { return file.second.is_personal; };
    if (std::ranges::any_of(version->decision().files.all(), is_personal) && !fs::exists(place))
      publish_folder(draft, place);
  });
  fs::remove_all(draft);
  if (status.ok()) return version;
  const bool is_ours = status.code == Status::Unavailable || status.code == Status::Internal;
  fail(is_ours ? ErrorCode::Unavailable : ErrorCode::InvalidArgument,
       "the upload does not load: {}", without_root(status.message, draft));
}

std::string VersionLoader::tables_of(std::string_view hash, const std::string& folder) const {
  for (const fs::path& upload : uploads_in(uploads_)) {
    if (upload.filename().string().starts_with(hash)) return upload;
  }
  return folder;
}

VersionLoader::VersionPtr VersionLoader::from_copy(std::string_view hash, const std::string& name,
                                                   const std::string& folder) {
  if (VersionPtr same = held(name, std::string(hash))) return same;
  const std::lock_guard lock(uploads_mutex_);
  const LoadOptions options{backend_, name, true, tables_of(hash, folder), share_model_};
  return hold(load_kept_version(stores_.folder(), hash, options));
}

Upload VersionLoader::files_of(const Version& version, const std::string& folder) const {
  return upload_of(version.decision(), tables_of(version.hash(), folder));
}

void VersionLoader::remove_unused_uploads() {
  const std::unique_lock is_idle(uploads_mutex_, std::try_to_lock);
  if (!is_idle) return;
  for (const fs::path& upload : uploads_in(uploads_)) {
    const auto holds_it = [&](const auto& each) {
      return each.first.first == upload.filename() && !each.second.expired();
    };
    std::unique_lock lock(mutex_);
    if (std::ranges::any_of(held_, holds_it)) continue;
    lock.unlock();
    fs::remove_all(upload);
  }
}

}  // namespace tael::decision
