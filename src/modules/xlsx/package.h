#pragma once

#include <memory>
#include <string>
#include <string_view>

#include <zip.h>

// A workbook is a zip archive of XML parts. libzip unpacks a part as Expat parses it, so a part is
// never held whole. liborcus would do both and more, but it passes over inline texts and error
// cells without a word, and a model would take those for missing values.

namespace tael::xlsx {

// An element's attributes. Here and in XmlHandler, names have no prefix.
class Attributes {
 public:
  explicit Attributes(const char** pairs) : pairs_(pairs) {}

  // Empty if it is absent.
  std::string_view operator[](std::string_view name) const;

 private:
  const char** pairs_;
};

class XmlHandler {
 public:
  virtual ~XmlHandler() = default;

  virtual void open(std::string_view element, const Attributes& attributes) = 0;
  virtual void close(std::string_view /*element*/) {}
  // An element's text may come in several pieces.
  virtual void add_text(std::string_view /*text*/) {}
};

// Throws InvalidArgument, saying that the workbook is damaged and why.
[[noreturn]] void refuse_damaged(std::string_view why);

class Package {
 public:
  // The bytes must outlive it.
  explicit Package(std::string_view bytes);

  bool has(const std::string& part) const;
  // Throws InvalidArgument for a part that is absent or damaged, and once the parts that were read
  // are too large for an archive of this size.
  void parse(const std::string& part, XmlHandler& handler);

 private:
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive_{nullptr, zip_discard};
  uint64_t room_;  // The bytes that may still be unpacked.
};

}  // namespace tael::xlsx
