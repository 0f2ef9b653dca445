#include "import/hybrid/description.h"

#include <algorithm>
#include <filesystem>

#include "import/document/scalars.h"

namespace tael::hybrid {

void check_members(const Element& description, std::string_view format, std::string_view known) {
  constexpr int32_t kVersion = 1;
  if (const Element version = description[format]; version.number<int32_t>() != kVersion)
    version.reject(fmt::format("this Tael reads version {}", kVersion), ErrorCode::Unsupported);
  for (const Element& member : description.members()) {
    member.check(std::ranges::count(split_on(known, " "), member.key()) > 0,
                 "this is not one of: {}", known);
  }
}

std::string path_of_part(const Element& name, const std::string& description_path) {
  const std::filesystem::path part(name.string());
  name.check(part.is_relative() && std::ranges::count(part, "..") == 0,
             "the file must be in the description's folder, or below it");
  return (std::filesystem::path(description_path).parent_path() / part).string();
}

}  // namespace tael::hybrid
