#include "decision/engine/archive.h"

#include <filesystem>

#include "base/file.h"
#include "decision/log/version_copies.h"
#include "engine/engine_file.h"

namespace tael::decision {
namespace {

namespace fs = std::filesystem;

void write_copy(const Decision& decision, const fs::path& root) {
  const auto place = [&](const std::string& name) {
    fs::create_directories((root / name).parent_path());
    return (root / name).string();
  };
  for (const auto& [name, file] : decision.files.all()) {
    OutputFile copy(
        place(file.is_personal ? name + std::string(FolderFiles::kDigestSuffix) : name));
    copy.write(file.is_personal ? file.digest : file.bytes.text());
    copy.commit();
  }
  for (const DecisionModel& model : decision.models) {
    for (const ModelFile& file : model.files)
      write_engine_file(file.graph, place(file.engine_name));
  }
}

}  // namespace

void keep_version(const Decision& decision, DecisionLog& log) {
  const StateFolder& folder = log.folder();
  const std::string root = folder.version_path(decision.version);
  const std::string setting = version_setting(decision.version);
  if (!fs::exists(root)) {
    const std::string draft = root + ".partial";
    fs::remove_all(draft);
    write_copy(decision, draft);
    share_unchanged_files(draft);
    publish_folder(draft, root);
    sync_folder(folder.path());
  }
  folder.health().watch(fs::path(root).parent_path());
  if (log.setting(setting)) return;
  log.keep_setting(setting,
                   fmt::format(R"({{"note":"version","version":"{}","files":"{}"}})",
                               decision.version, FolderDigester().digest(root)),
                   true);
}

std::shared_ptr<const Decision> load_kept_version(std::span<const StateFolder> folders,
                                                  std::string_view version, LoadOptions options) {
  options.is_copy = true;
  for (const StateFolder& folder : folders) {
    std::vector<fs::path> found;
    std::error_code absent;
    for (const auto& copy : fs::directory_iterator(fs::path(folder.path()) / "versions", absent)) {
      if (copy.path().filename().string().starts_with(version) && !copy.path().has_extension())
        found.push_back(copy);
    }
    if (found.empty()) continue;
    if (found.size() > 1)
      fail(ErrorCode::InvalidArgument, "several versions begin with '{}': give more digits",
           version);
    std::shared_ptr<const Decision> decision = load_decision(found[0], options);
    check_model(decision->version == found[0].filename(), "{} was altered", found[0].string());
    return decision;
  }
  fail(ErrorCode::NotFound, "no state folder given has a copy of the version '{}'", version);
}

}  // namespace tael::decision
