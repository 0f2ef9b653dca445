#include "base/version.h"

namespace tael {

std::string_view version() { return TAEL_VERSION; }

}  // namespace tael
