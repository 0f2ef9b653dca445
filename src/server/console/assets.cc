#include "server/console/assets.h"

#include <map>

#include "page/markup.h"

namespace tael::server::console {

std::optional<Asset> find_asset(std::string_view name) {
  static const std::map<std::string_view, std::string_view> kFiles = {
      {"page.css", page::style_sheet()},
#include "console_assets.inc"
  };
  const auto found = kFiles.find(name);
  if (found == kFiles.end()) return {};
  return Asset{name.ends_with(".js")    ? "text/javascript; charset=utf-8"
               : name.ends_with(".css") ? "text/css; charset=utf-8"
               : name.ends_with(".svg") ? "image/svg+xml"
                                        : "text/html; charset=utf-8",
               found->second};
}

}  // namespace tael::server::console
