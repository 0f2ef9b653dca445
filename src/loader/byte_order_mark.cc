#include "loader/byte_order_mark.h"

#include <memory>

#include <iconv.h>

#include "base/error.h"

namespace tael {
namespace {

Buffer utf16_to_utf8(const Buffer& bytes) {
  iconv_t opened = iconv_open("UTF-8", "UTF-16");
  if (opened == reinterpret_cast<iconv_t>(-1))
    fail(ErrorCode::Unavailable, "this system cannot convert UTF-16: save the file as UTF-8");
  const std::shared_ptr<void> converter(opened, iconv_close);

  const Buffer text = Buffer::allocate(bytes.size() / 2 * 3);
  char* from = bytes.as<char>();
  char* to = text.as<char>();
  size_t unread = bytes.size();
  size_t room = text.size();
  iconv(converter.get(), &from, &unread, &to, &room);
  check_model(unread == 0, "the UTF-16 text is truncated or damaged at byte {}",
              bytes.size() - unread);
  return text.slice(0, text.size() - room);
}

}  // namespace

Buffer without_byte_order_mark(const Buffer& bytes) {
  const std::string_view text = bytes.text();
  if (text.starts_with("\xef\xbb\xbf")) return bytes.slice(3, bytes.size() - 3);
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) return utf16_to_utf8(bytes);
  return bytes;
}

}  // namespace tael
