#include "jobs/policy_tests.h"

#include <algorithm>

#include "api/backends.h"
#include "jobs/policy_case.h"
#include "page/markup.h"

namespace tael {
namespace {

// XML has no way to write most control characters.
std::string xml_text(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' && c != '\n'; }, ' ');
  return page::escaped(text);
}

}  // namespace

int64_t PolicyTestResults::failed() const {
  return std::ranges::count_if(cases, [](const Case& each) { return !each.failures.empty(); });
}

std::string PolicyTestResults::junit_xml() const {
  std::string xml = fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "<testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"0\" skipped=\"0\">\n",
      xml_text(decision), cases.size(), failed());
  for (const Case& each : cases) {
    xml += fmt::format(R"(<testcase name="{0}" classname="{1}" file="{1}" line="{2}">)",
                       xml_text(each.name), xml_text(each.file), each.line);
    if (!each.failures.empty()) {
      xml += fmt::format(R"(<failure message="{}">{}</failure>)", xml_text(each.failures[0]),
                         xml_text(join(each.failures, "\n")));
    }
    xml += "</testcase>\n";
  }
  return xml + "</testsuite>\n</testsuites>\n";
}

PolicyTestResults run_policy_tests(const std::string& folder) {
  const auto decision = decision::load_decision(folder, {make_backend({})});
  // These are read apart from the decision's own files, since they are no part of its version.
  decision::FolderFiles files(decision->files.root());
  std::vector<std::string> names;
  for (const char* extension : {".yaml", ".yml"}) {
    for (const std::string& stem : files.stems_in("tests", extension))
      names.push_back("tests/" + stem + extension);
  }

  PolicyTestResults results{decision->name};
  std::vector<bool> has_fired(decision->rules.size());
  for (const std::string& name : names) {
    const auto root = decision::Setting::parse(files.read_text(name), files.path(name));
    PolicyCase::Earlier earlier;
    for (const decision::Setting& item : root.items()) {
      const PolicyCase test(item, earlier);
      if (!earlier.emplace(test.name(), test).second)
        item.reject("another case is {} too", in_quotes(test.name()));
      results.cases.push_back({test.name(), name, item.line(), test.run(decision, has_fired)});
    }
  }
  if (results.cases.empty())
    fail(ErrorCode::NotFound, "there is no case in {}/*.yaml", files.path("tests"));
  for (size_t rule = 0; rule < has_fired.size(); ++rule) {
    if (!has_fired[rule]) results.unfired_rules.push_back(decision->rules[rule].name);
  }
  return results;
}

}  // namespace tael
