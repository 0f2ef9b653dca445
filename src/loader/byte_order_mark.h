#pragma once

#include "base/buffer.h"

namespace tael {

// Text that begins with a byte order mark, UTF-8's or UTF-16's, as plain UTF-8. Anything else is
// returned as it is.
Buffer without_byte_order_mark(const Buffer& bytes);

}  // namespace tael
