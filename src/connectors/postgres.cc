#include "connectors/postgres.h"

#include "base/hex.h"

namespace tael {

int64_t PostgresRows::integer(int row, int column) const {
  uint64_t number = 0;
  for (const char byte : bytes(row, column)) number = number << 8 | static_cast<uint8_t>(byte);
  return static_cast<int64_t>(number);
}

bool is_postgres_url(std::string_view text) {
  return text.starts_with("postgresql://") || text.starts_with("postgres://");
}

std::string as_bytea(std::string_view bytes) { return "\\x" + to_hex(bytes); }

CopyWriter& CopyWriter::null() {
  rows_ += "\\N\t";
  return *this;
}

CopyWriter& CopyWriter::integer(int64_t number) {
  rows_.append(std::to_string(number)) += '\t';
  return *this;
}

CopyWriter& CopyWriter::bytes(std::string_view value) {
  rows_.append("\\\\x").append(to_hex(value)) += '\t';
  return *this;
}

CopyWriter& CopyWriter::text(std::string_view value) {
  if (value.empty()) return null();
  for (const char letter : value) {
    switch (letter) {
      case '\0': rows_ += "\uFFFD"; break;
      case '\\': rows_ += "\\\\"; break;
      case '\t': rows_ += "\\t"; break;
      case '\n': rows_ += "\\n"; break;
      case '\r': rows_ += "\\r"; break;
      default: rows_ += letter;
    }
  }
  rows_ += '\t';
  return *this;
}

CopyWriter& CopyWriter::json(std::string_view value) {
  std::string storable(value);
  for (size_t at = storable.find('\\'); at != storable.npos; at = storable.find('\\', at + 2)) {
    if (storable.compare(at, 6, "\\u0000") == 0) storable.replace(at, 6, "\\ufffd");
  }
  return text(storable);
}

}  // namespace tael
