#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "decision/folder/decision.h"
#include "json/document.h"
#include "json/writer.h"

// A version travels, from `tael deploy` to a server and from one replica to the others, as the
// files that it was read from. Each server builds its own engines from those, so nothing that
// travels is code for a machine.

namespace tael::decision {

struct UploadedFile {
  std::string name;
  std::string bytes;
};
using Upload = std::vector<UploadedFile>;

// `original` is a folder that has the tables of customers which a state folder's copy lacks.
Upload upload_of(const Decision& decision, const std::string& original);

// Over HTTP it is a JSON object of the names and their bytes in base64.
void write_upload(const Upload& files, JsonWriter& json);
Upload read_upload(const JsonValue& files);
// Among replicas it is plain bytes, as a model from a server's own folder may be too large for
// JSON.
std::string pack_upload(const Upload& files);
Upload unpack_upload(std::string_view packed);

// Writes the files below `root`, which must not exist yet, and nowhere else. Throws InvalidArgument
// for a name that leads elsewhere, for too many files, and for a program or a library.
void save_upload(const Upload& files, const std::string& root);

// Throws InvalidArgument if the decision that was loaded from the files did not read them all.
void require_all_read(const Upload& files, const Decision& decision);

}  // namespace tael::decision
