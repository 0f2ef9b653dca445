#include "modules/xlsx/package.h"

#include <exception>

#include <expat.h>

#include "base/error.h"
#include "base/strings.h"

namespace tael::xlsx {
namespace {

// A sheet's XML shrinks about tenfold, and one of a single repeated value about thirtyfold.
constexpr uint64_t kMostRatio = 100;
constexpr uint64_t kBytesUnpackedFreely = 32 << 20;
constexpr int kPieceBytes = 1 << 18;
constexpr int kMostDepth = 100;

std::string_view without_prefix(std::string_view name) { return name.substr(name.find(':') + 1); }

// Expat is C, so an exception must not pass through it.
struct Parsing {
  XML_Parser parser;
  XmlHandler& handler;
  std::exception_ptr error;
  int depth = 0;

  template <class Work>
  static void guard(void* context, Work work) {
    Parsing& parsing = *static_cast<Parsing*>(context);
    try {
      if (!parsing.error) work(parsing);
    } catch (...) {
      parsing.error = std::current_exception();
      XML_StopParser(parsing.parser, XML_FALSE);
    }
  }

  void listen() {
    XML_SetUserData(parser, this);
    XML_SetStartElementHandler(parser, [](void* context, const char* name, const char** pairs) {
      guard(context, [&](Parsing& parsing) {
        if (++parsing.depth > kMostDepth) refuse_damaged("its XML is nested too deeply");
        parsing.handler.open(without_prefix(name), Attributes(pairs));
      });
    });
    XML_SetEndElementHandler(parser, [](void* context, const char* name) {
      guard(context, [&](Parsing& parsing) {
        --parsing.depth;
        parsing.handler.close(without_prefix(name));
      });
    });
    XML_SetCharacterDataHandler(parser, [](void* context, const char* text, int length) {
      guard(context, [&](Parsing& parsing) {
        parsing.handler.add_text({text, static_cast<size_t>(length)});
      });
    });
    // The format forbids one, and its entities could expand without end.
    XML_SetStartDoctypeDeclHandler(
        parser, [](void* context, const char*, const char*, const char*, int) {
          guard(context, [](Parsing&) { refuse_damaged("its XML declares a document type"); });
        });
  }
};

}  // namespace

std::string_view Attributes::operator[](std::string_view name) const {
  for (const char** pair = pairs_; *pair != nullptr; pair += 2) {
    if (without_prefix(pair[0]) == name) return pair[1];
  }
  return {};
}

void refuse_damaged(std::string_view why) {
  fail(ErrorCode::InvalidArgument,
       "the workbook is damaged or cut short ({}); copy or save it again", why);
}

Package::Package(std::string_view bytes) : room_(kBytesUnpackedFreely + kMostRatio * bytes.size()) {
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, &error);
  if (source != nullptr) archive_.reset(zip_open_from_source(source, ZIP_RDONLY, &error));
  const std::string why = archive_ ? "" : zip_error_strerror(&error);
  zip_error_fini(&error);
  if (archive_) return;
  zip_source_free(source);
  refuse_damaged(why);
}

bool Package::has(const std::string& part) const {
  return zip_name_locate(archive_.get(), part.c_str(), ZIP_FL_NOCASE) >= 0;
}

void Package::parse(const std::string& part, XmlHandler& handler) {
  zip_stat_t about;
  if (zip_stat(archive_.get(), part.c_str(), ZIP_FL_NOCASE, &about) != 0)
    refuse_damaged("it has no part " + in_quotes(part));
  if (about.size > room_) {
    fail(ErrorCode::InvalidArgument,
         "the workbook unpacks to more than {} times its size; if that is meant, save it as CSV",
         kMostRatio);
  }
  room_ -= about.size;
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(
      zip_fopen_index(archive_.get(), about.index, 0), zip_fclose);
  if (!file) refuse_damaged(zip_strerror(archive_.get()));
  const std::unique_ptr<XML_ParserStruct, void (*)(XML_Parser)> parser(XML_ParserCreate(nullptr),
                                                                       XML_ParserFree);
  if (!parser) throw std::bad_alloc();
  Parsing parsing{parser.get(), handler};
  parsing.listen();

  for (uint64_t unpacked = 0;;) {
    void* piece = XML_GetBuffer(parser.get(), kPieceBytes);
    if (piece == nullptr) throw std::bad_alloc();
    const zip_int64_t length = zip_fread(file.get(), piece, kPieceBytes);
    if (length < 0) refuse_damaged(zip_file_strerror(file.get()));
    unpacked += length;
    if (unpacked > about.size) refuse_damaged("a part is longer than the archive says");
    const XML_Status status = XML_ParseBuffer(parser.get(), static_cast<int>(length), length == 0);
    if (parsing.error) std::rethrow_exception(parsing.error);
    if (status != XML_STATUS_OK)
      refuse_damaged(fmt::format("{}: {}", part, XML_ErrorString(XML_GetErrorCode(parser.get()))));
    if (length == 0) return;
    // Expat parses an unfinished tag again with each piece, which would take quadratic time.
    if (unpacked - std::max<XML_Index>(XML_GetCurrentByteIndex(parser.get()), 0) > 8 * kPieceBytes)
      refuse_damaged("a tag of its XML never ends");
  }
}

}  // namespace tael::xlsx
