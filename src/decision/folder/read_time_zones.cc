#include <cstdlib>
#include <filesystem>

#include "base/file.h"
#include "decision/folder/reading.h"
#include "decision/rules/time_zone.h"

namespace tael::decision {
namespace {

// As "America/Argentina/Buenos_Aires" or "Etc/GMT+8". The system's "localtime" is no zone.
bool may_name_zone(std::string_view name) {
  const auto fits = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) || c == '/' || c == '_' || c == '+' ||
           c == '-';
  };
  return !name.empty() && name[0] >= 'A' && name[0] <= 'Z' && std::ranges::all_of(name, fits);
}

// The rules become the file zones/NAME of the version, wherever they were found. A state folder's
// copy therefore has them, and replays with them after the system's have changed.
std::shared_ptr<const TimeZone> load_zone(const std::string& name, bool is_copy,
                                          FolderFiles& files) {
  if (!may_name_zone(name)) return nullptr;
  const std::string file = "zones/" + name;
  std::error_code absent;
  if (!files.all().contains(file) && !std::filesystem::is_regular_file(files.path(file), absent)) {
    const char* root = std::getenv("TZDIR");
    const std::filesystem::path systems =
        std::filesystem::path(root != nullptr && *root != 0 ? root : "/usr/share/zoneinfo") / name;
    if (is_copy || !std::filesystem::is_regular_file(systems, absent)) return nullptr;
    files.adopt(file, read_file(systems));
  }
  return at_place(files.path(file),
                  [&] { return std::make_shared<const TimeZone>(name, files.read(file).text()); });
}

}  // namespace

void read_time_zones(Reading& reading) {
  Scope::Zones zones{[&reading](const std::string& name) {
    return load_zone(name, reading.options.is_copy, reading.decision.files);
  }};
  if (const Setting* listed = reading.root.find("time_zones")) {
    for (const Setting& name : listed->one_or_more()) {
      if (!zones.load(zones.listed.emplace_back(name.text())))
        name.reject("there is no time zone {}; one is named as 'Asia/Singapore' is",
                    in_quotes(name.text()));
    }
  }
  reading.lists_and_tables.set_zones(std::move(zones));
}

}  // namespace tael::decision
