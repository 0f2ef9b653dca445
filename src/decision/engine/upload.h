#pragma once

#include <map>
#include <string>
#include <string_view>

#include "decision/folder/decision.h"
#include "json/document.h"
#include "json/writer.h"

// A version travels, from `tael deploy` to a server and from one replica to the others, as the
// files that it was read from: a JSON object of their names and their bytes in base64. Each server
// builds its own engines from those, so nothing that travels is code for a machine.

namespace tael::decision {

// `original` is a folder that has the tables of customers which a state folder's copy lacks.
void pack_files(const Decision& decision, const std::string& original, JsonWriter& json);

// Writes the files below `root`, which must not exist yet, and nowhere else. Throws InvalidArgument
// for a name that leads elsewhere, for too many files, and for a program or a library.
void unpack_files(const JsonValue& files, const std::string& root);

// Throws InvalidArgument if the decision that was loaded from the files did not read them all.
void require_all_read(const JsonValue& files, const Decision& decision);

}  // namespace tael::decision
