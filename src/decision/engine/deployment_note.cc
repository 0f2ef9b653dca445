#include "decision/engine/deployment_note.h"

#include "json/document.h"

namespace tael::decision {
namespace {

constexpr std::string_view kOwner = "a deployment";

std::string text_or_nothing(const JsonValue& object, std::string_view key) {
  const JsonValue* member = object.find(key);
  return member != nullptr ? std::string(member->text()) : "";
}

std::vector<std::string> texts_or_none(const JsonValue& object, std::string_view key) {
  std::vector<std::string> texts;
  if (const JsonValue* array = object.find(key)) {
    for (const JsonValue& element : array->as_array(key)) texts.emplace_back(element.text());
  }
  return texts;
}

double share_in(const JsonValue& object) {
  const JsonValue* share = object.find("share");
  return share != nullptr ? share->to_number<double>().value_or(0) : 0;
}

Author author_in(const JsonValue& object, std::string_view key) {
  const JsonValue* author = object.find(key);
  if (author == nullptr) return {};
  return {text_or_nothing(*author, "name"), text_or_nothing(*author, "key")};
}

}  // namespace

std::string note_of(const Deployment& deployment) {
  std::string text;
  JsonWriter json(text);
  deployment.describe(json.begin_object().member("note", "deployment"));
  json.member("folder_version", deployment.folder_version).member("shared", deployment.is_shared);
  json.key("seen")
      .array(deployment.seen.digits)
      .key("held_back")
      .array(deployment.held_back.digits);
  json.key("flags").array(deployment.flags).end_object();
  return text;
}

NoteHeading::NoteHeading(std::string_view note) {
  JsonDocument document;
  const JsonValue& json = document.parse(note);
  live = json.require("live", kOwner).text();
  if (const JsonValue* number = json.find("revision"))
    revision = number->as_integer("its revision");
  folder_version = text_or_nothing(json, "folder_version");
  held_back = {texts_or_none(json, "held_back")};
  is_shared = text_or_nothing(json, "shared") == "true";
}

Deployment read_note(std::string_view note, const std::string& folder, FindVersion find) {
  const NoteHeading heading(note);
  JsonDocument document;
  const JsonValue& json = document.parse(note);
  Deployment deployment{.folder = folder,
                        .folder_version = heading.folder_version,
                        .live = find(heading.live, true),
                        .revision = heading.revision,
                        .changed_by = author_in(json, "by"),
                        .proposed_by = author_in(json, "proposed_by"),
                        .is_shared = heading.is_shared,
                        .seen = {texts_or_none(json, "seen")},
                        .held_back = heading.held_back,
                        .flags = texts_or_none(json, "flags")};
  if (json.find("canary") != nullptr)
    deployment.canary = find(text_or_nothing(json, "canary"), true);
  if (deployment.canary != nullptr) deployment.share = share_in(json);
  for (const std::string& hash : texts_or_none(json, "shadows")) {
    if (Deployment::VersionPtr shadow = find(hash, false)) deployment.shadows.push_back(shadow);
  }
  if (json.find("previous") != nullptr)
    deployment.previous = find(text_or_nothing(json, "previous"), false);
  if (const JsonValue* proposal = json.find("proposal")) {
    if (Deployment::VersionPtr version = find(text_or_nothing(*proposal, "version"), false)) {
      const Role role = parse_role(text_or_nothing(*proposal, "as"));
      deployment.proposal = {version, role, share_in(*proposal), author_in(*proposal, "by")};
    }
  }
  if (!deployment.folder_version.empty()) deployment.seen.add(deployment.folder_version);
  for (const Deployment::VersionPtr& version : deployment.all())
    deployment.seen.add(version->hash());
  return deployment;
}

}  // namespace tael::decision
