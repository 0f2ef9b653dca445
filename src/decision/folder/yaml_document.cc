#include "decision/folder/yaml_document.h"

#include <sstream>

#include <yaml-cpp/eventhandler.h>

namespace tael::decision {
namespace {

class SecondDocumentCheck final : public YAML::EventHandler {
 public:
  void OnDocumentStart(const YAML::Mark& mark) override {
    if (++documents_ > 1) throw YAML::ParserException(mark, "a stray comma, or a second document");
  }

  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& /*mark*/, YAML::anchor_t /*anchor*/) override {}
  void OnAlias(const YAML::Mark& /*mark*/, YAML::anchor_t /*anchor*/) override {}
  void OnScalar(const YAML::Mark& /*mark*/, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                const std::string& /*value*/) override {}
  void OnSequenceStart(const YAML::Mark& /*mark*/, const std::string& /*tag*/,
                       YAML::anchor_t /*anchor*/, YAML::EmitterStyle::value /*style*/) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const YAML::Mark& /*mark*/, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                  YAML::EmitterStyle::value /*style*/) override {}
  void OnMapEnd() override {}

 private:
  int documents_ = 0;
};

}  // namespace

// YAML::LoadAll finds no end of empty documents at a comma outside any map, and uses all memory.
YAML::Node load_only_document(const std::string& text) {
  std::istringstream event_type(text);
  YAML::Parser parser(event_type);
  SecondDocumentCheck check;
  if (parser.HandleNextDocument(check)) parser.HandleNextDocument(check);
  return YAML::Load(text);
}

}  // namespace tael::decision
