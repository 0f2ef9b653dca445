#pragma once

#include <optional>
#include <string_view>

namespace tael::server::console {

struct Asset {
  std::string_view content_type;
  std::string_view text;
};

// One of the console's files, such as "index.html".
std::optional<Asset> find_asset(std::string_view name);

}  // namespace tael::server::console
