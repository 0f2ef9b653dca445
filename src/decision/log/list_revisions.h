#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "decision/crypto/vault.h"
#include "decision/rules/list_edits.h"

// How a state folder keeps the edits of a decision's lists. They must outlast the records that
// retention removes, and their entries may name people, so each revision is a sealed setting and
// not an entry of the log. The log gets a note of who changed how many entries, with a digest of
// all the revisions so far. The last note is a setting too, and says how many revisions there are.

namespace tael::decision {

std::string list_revision_setting(std::string_view decision, int64_t revision);
std::string list_note_setting(std::string_view decision);

// The last note, or that of no revision.
struct ListNote {
  int64_t revision = 0;
  std::string digest;  // In hex.

  static ListNote parse(std::string_view note);

  // The one that follows, for a revision as it is stored.
  ListNote next(std::string_view sealed) const;
  std::string text(std::string_view decision, const std::vector<ListEdit>& edits) const;

  bool operator==(const ListNote&) const = default;
};

std::string seal_revision(const std::vector<ListEdit>& edits, const Vault& vault);
std::vector<ListEdit> open_revision(std::string_view sealed, const Vault& vault);

using FindSetting = FunctionRef<std::optional<std::string>(std::string_view name)>;

// Visits the sealed revisions in order, and returns their note. Throws InvalidModel, after the
// last, if one was altered or is gone.
ListNote read_list_revisions(FindSetting find, std::string_view decision,
                             FunctionRef<void(std::string_view sealed)> visit);

}  // namespace tael::decision
