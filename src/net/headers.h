#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tael::net {

// The headers of an HTTP/1 or HTTP/2 message. Once it has held as many, it allocates nothing.
class Headers {
 public:
  void add(std::string_view name, std::string_view value);
  void clear();

  // The first value of a header, or empty. Give its name in lower case.
  std::string_view operator[](std::string_view name) const;

  // How many times a header was sent.
  int count(std::string_view name) const;
  // All the values of a header that is a list, with commas between them.
  std::string joined(std::string_view name) const;

  size_t bytes() const { return text_.size(); }

 private:
  struct Field {
    uint32_t start = 0;
    uint32_t name_size = 0;
    uint32_t value_size = 0;
  };

  bool has_name(const Field& field, std::string_view name) const;
  std::string_view value_of(const Field& field) const;

  std::string text_;
  std::vector<Field> fields_;
};

// Takes the first item off a list such as "a, b" or "a;b", without the spaces around it.
std::string_view take_item(std::string_view& list, char separator);

// Empty unless all of the text is the number, and it is not negative.
std::optional<int64_t> parse_count(std::string_view text);
std::optional<double> parse_amount(std::string_view text);

// "a%20b" is "a b". A percent sign that starts no escape stands for itself.
void percent_decode(std::string_view text, std::string& decoded);

}  // namespace tael::net
