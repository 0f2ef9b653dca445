#include "decision/log/list_revisions.h"

#include "base/error.h"
#include "base/hex.h"

namespace tael::decision {

std::string list_revision_setting(std::string_view decision, int64_t revision) {
  return fmt::format("list revision {} {}", decision, revision);
}

std::string list_note_setting(std::string_view decision) {
  return fmt::format("lists {}", decision);
}

ListNote ListNote::parse(std::string_view note) {
  JsonDocument document;
  const JsonValue& json = document.parse(note);
  return {json.require("revision", "a note").as_integer("its revision"),
          std::string(json.require("digest", "a note").text())};
}

ListNote ListNote::next(std::string_view sealed) const {
  return {revision + 1, to_hex(sha256_of_parts({digest, sealed}).view())};
}

std::string ListNote::text(std::string_view decision, const std::vector<ListEdit>& edits) const {
  std::string text;
  JsonWriter json(text);
  json.begin_object().member("note", "lists").member("decision", decision);
  json.member("revision", revision).member("digest", digest).key("edits").begin_array();
  for (const ListEdit& edit : edits) {
    json.begin_object().member("list", edit.list).member("by", edit.by);
    json.member("added", edit.add.size()).member("removed", edit.remove.size()).end_object();
  }
  json.end_array().end_object();
  return text;
}

std::string seal_revision(const std::vector<ListEdit>& edits, const Vault& vault) {
  std::string text;
  JsonWriter json(text);
  json.begin_array();
  for (const ListEdit& edit : edits) edit.write(json);
  json.end_array();
  return vault.seal(text);
}

std::vector<ListEdit> open_revision(std::string_view sealed, const Vault& vault) {
  const std::string text = vault.open(sealed);
  JsonDocument document;
  std::vector<ListEdit> edits;
  for (const JsonValue& edit : document.parse(text).as_array("a revision of the lists"))
    edits.push_back(ListEdit::read(edit));
  return edits;
}

ListNote read_list_revisions(FindSetting find, std::string_view decision,
                             FunctionRef<void(std::string_view)> visit) {
  const std::optional<std::string> note = find(list_note_setting(decision));
  const ListNote last = note ? ListNote::parse(*note) : ListNote();
  ListNote reached;
  while (reached.revision < last.revision) {
    const std::optional<std::string> sealed =
        find(list_revision_setting(decision, reached.revision + 1));
    if (!sealed) break;
    reached = reached.next(*sealed);
    visit(*sealed);
  }
  check_model(reached == last, "the edits of the lists of '{}' were altered", decision);
  return last;
}

}  // namespace tael::decision
