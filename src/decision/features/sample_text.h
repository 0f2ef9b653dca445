#pragma once

#include <optional>
#include <string>
#include <string_view>

// A subgraph or a sequence is bytes that its tensors follow from. A record keeps them as text: a
// hash of the feature's definition, a colon, and the bytes in base64.

namespace tael::decision {

std::string sample_as_text(std::string_view definition, std::string_view bytes);

// `prefix` is the text of no bytes. Nothing for a text of another definition, as a record of
// another version may hold. Throws InvalidModel for a damaged one.
std::optional<std::string> read_sample_text(std::string_view prefix, std::string_view text);

}  // namespace tael::decision
