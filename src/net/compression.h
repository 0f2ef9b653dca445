#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tael::net {

// Deflate is the zlib format, as HTTP and gRPC mean it.
enum class Encoding { Identity, Gzip, Deflate };

// Empty for an encoding that is not known. No name means Identity.
std::optional<Encoding> parse_encoding(std::string_view name);
std::string_view encoding_name(Encoding encoding);

// The best of an Accept-Encoding header, by its q-values.
Encoding choose_encoding(std::string_view accepted);

std::string compress(std::string_view bytes, Encoding encoding);

// Empty if the result would be larger than `limit`. Throws InvalidArgument for damaged data.
std::optional<std::string> decompress(std::string_view bytes, size_t limit);

}  // namespace tael::net
