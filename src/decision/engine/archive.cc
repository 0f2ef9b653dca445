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

void keep_version(const Decision& decision, const StateFolder& folder, DecisionLog& log) {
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

std::shared_ptr<const Decision> load_version_copy(const std::string& copy, LoadOptions options) {
  options.is_copy = true;
  std::shared_ptr<const Decision> decision = load_decision(copy, options);
  check_model(decision->version == fs::path(copy).filename(), "{} was altered", copy);
  return decision;
}

std::shared_ptr<const Decision> load_kept_version(const StateFolder* folder,
                                                  std::string_view version, LoadOptions options) {
  const auto copy = folder != nullptr ? find_version_copy(*folder, version) : std::nullopt;
  if (!copy)
    fail(ErrorCode::NotFound, "no state folder given has a copy of the version '{}'", version);
  return load_version_copy(*copy, std::move(options));
}

}  // namespace tael::decision
