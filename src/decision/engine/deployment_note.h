#pragma once

#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "decision/engine/deployment.h"

// A deployment as JSON that names its versions by their hashes. The log has one such note for each
// change, and the state folder and a shared store each keep the last.

namespace tael::decision {

std::string note_of(const Deployment& deployment);

// Takes a version's hash, and whether the version answers requests. It may return null for any but
// the live one, which is then left out.
using FindVersion = FunctionRef<Deployment::VersionPtr(const std::string& hash, bool answers)>;

// `folder` is this process's own, which a note does not have.
Deployment read_note(std::string_view note, const std::string& folder, FindVersion find);

// What a note says without any version being loaded.
struct NoteHeading {
  explicit NoteHeading(std::string_view note);

  // Whether a replica with this note knows of changes that the shared store, with that one, has
  // lost.
  bool is_ahead_of(const NoteHeading& shared) const {
    return is_shared && revision > shared.revision;
  }

  std::string live;
  std::string folder_version;
  RecentVersions held_back;
  int64_t revision = 0;
  bool is_shared = false;
};

}  // namespace tael::decision
