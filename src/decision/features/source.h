#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "decision/rules/expression.h"

namespace tael::decision {

// An HTTP service or a PostgreSQL database, as a folder declares it. Wherever a secret goes it has
// only ${NAME}, so it may be stored and shown.
struct Source {
  std::string name;
  bool is_postgres = false;
  std::string url;
  int64_t timeout = 2'000'000;
  int connections = 0;

  std::string password;
  std::vector<std::string> headers;  // Whole lines.
  std::string authority;             // This and the next are the contents of files.
  std::string certificate;
  std::string key;
  std::string proxy;

  std::string definition;  // All of the above. Versions that agree on it share connections.
};

// What a look-up asks of a source. The look-up's `key` has the expressions, whose values go between
// these texts: first those of `text`, then those of `body`.
struct SourceCall {
  std::shared_ptr<const Source> source;
  std::vector<std::string> text;  // What follows the source's URL, or a statement of SQL.
  std::vector<std::string> body;  // JSON. Empty unless it is a POST.
  std::optional<Expression> when;
};

}  // namespace tael::decision
