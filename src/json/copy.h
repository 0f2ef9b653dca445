#pragma once

#include "json/document.h"
#include "json/writer.h"

namespace tael {

// Writes a value again, with its numbers spelt as they were.
void copy_json(const JsonValue& value, JsonWriter& json);

}  // namespace tael
