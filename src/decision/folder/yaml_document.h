#pragma once

#include <string>

#include <yaml-cpp/yaml.h>

namespace tael::decision {

// The text's only document, which is null if it has none. Throws YAML::Exception, for a second too.
YAML::Node load_only_document(const std::string& text);

}  // namespace tael::decision
