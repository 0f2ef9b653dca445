#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tael::net {

// Where a server is, and what to ask it for.
struct Url {
  std::string scheme;  // In lower case.
  std::string host;    // In lower case, and an IPv6 address without its brackets.
  int port = 0;        // Zero if the URL gives none, and the scheme is neither http nor https.
  std::string path;    // With its query, and percent-encoded. Empty, or from its first slash on.

  // A URL with no scheme gets `usual_scheme`. The result is empty if the text is no URL, names no
  // host in ASCII, or holds a user's name.
  static std::optional<Url> parse(std::string_view text, std::string_view usual_scheme);
  // Takes http, which may be left out, and https. Throws InvalidArgument.
  static Url parse_http(std::string_view text);

  bool is_https() const { return scheme == "https"; }
  // "localhost:8000", "[::1]:8000".
  std::string authority() const;

  bool operator==(const Url&) const = default;
};

// Any text as one segment of a path, or one value in a query.
std::string percent_encode(std::string_view text);

}  // namespace tael::net
