#include <algorithm>

#include "decision/folder/reading.h"

namespace tael::decision {
namespace {

// The slots of the model's score, which has an element for each asset.
std::vector<int32_t> find_proposal(const Setting& name, const Decision& decision) {
  const auto model = std::ranges::find(decision.models, name.text(), &DecisionModel::name);
  if (model == decision.models.end()) name.reject("there is no model '{}'", name.text());
  std::vector<int32_t> agreed;
  for (const ModelFile& file : model->files) {
    if (!file.winner)
      name.reject("{} does not give a weight for each of several assets", file.file);
    std::vector<int32_t> slots;
    for (const ModelFile::Result& result : file.results) {
      if (result.output == file.winner->output) slots.push_back(result.slot);
    }
    if (!agreed.empty() && slots != agreed) name.reject("its files give different assets");
    agreed = std::move(slots);
  }
  return agreed;
}

size_t find_asset(const Setting& at, const std::string& name, std::span<const std::string> assets) {
  const auto found = std::ranges::find(assets, name);
  if (found == assets.end()) at.reject("there is no asset '{}'{}", name, suggest(name, assets));
  return found - assets.begin();
}

// A list of assets, or a map from assets to their coefficients.
std::vector<double> read_coefficients(const Setting& members, std::span<const std::string> assets) {
  std::vector<double> coefficients(assets.size());
  for (const Setting& member : members.is_map() ? members.entries() : members.one_or_more()) {
    const size_t asset =
        find_asset(member, members.is_map() ? member.key() : member.text(), assets);
    if (coefficients[asset] != 0) member.reject("'{}' is listed twice", assets[asset]);
    coefficients[asset] = members.is_map() ? member.number() : 1;
  }
  if (std::ranges::count(coefficients, 0) == std::ssize(coefficients))
    members.reject("a limit needs an asset");
  return coefficients;
}

Portfolio::Limit read_limit(const Setting& setting, std::span<const std::string> assets,
                            const Scope& scope) {
  setting.expect_keys({"sum", "each", "at_least", "at_most", "when"});
  const Setting* sum = setting.find("sum");
  const Setting* each = setting.find("each");
  if ((sum == nullptr) == (each == nullptr)) setting.reject("give either 'sum' or 'each'");
  Portfolio::Limit limit{.name = setting.key()};
  const std::vector<double> coefficients = read_coefficients(sum != nullptr ? *sum : *each, assets);
  if (sum != nullptr) limit.sums = {coefficients};
  for (size_t asset = 0; each != nullptr && asset < assets.size(); ++asset) {
    if (coefficients[asset] != 0)
      limit.sums.emplace_back(assets.size())[asset] = coefficients[asset];
  }

  if (const Setting* least = setting.find("at_least"))
    limit.at_least = least->expression(scope, Type::Number);
  if (const Setting* most = setting.find("at_most"))
    limit.at_most = most->expression(scope, Type::Number);
  if (!limit.at_least && !limit.at_most) setting.reject("give 'at_least', 'at_most' or both");
  if (const Setting* when = setting.find("when")) limit.when = when->expression(scope, Type::Bool);
  return limit;
}

}  // namespace

void read_portfolio(Reading& reading) {
  const Setting* section = reading.root.find("portfolio");
  if (section == nullptr) return;
  section->expect_keys({"proposed_by", "assets", "limits"});
  const std::vector<int32_t> proposal =
      find_proposal(section->require("proposed_by"), reading.decision);
  const Setting& listed = section->require("assets");
  std::vector<std::string> assets;
  for (const Setting& asset : listed.items()) assets.push_back(asset.text());
  if (assets.size() != proposal.size())
    listed.reject("the model proposes {} weights, and this names {}", proposal.size(),
                  assets.size());

  // The limits are read first, as they cannot depend on what they settle.
  Portfolio& portfolio = reading.decision.portfolio.emplace();
  for (const Setting& limit : section->entries_of("limits"))
    portfolio.limits.push_back(read_limit(limit, assets, reading.decision.scope));

  const auto declare = [&](const Setting& at, const std::string& name, Type type) {
    return reading.add_variable(at, "portfolio." + name, type, Stage::Models);
  };
  for (size_t i = 0; i < assets.size(); ++i) {
    portfolio.assets.push_back(
        {assets[i], proposal[i], declare(listed.items()[i], "weights." + assets[i], Type::Number)});
  }
  for (Portfolio::Limit& limit : portfolio.limits)
    limit.bound_slot = declare(*section, "bound." + limit.name, Type::Bool);
  portfolio.moved_slot = declare(*section, "moved", Type::Number);
}

}  // namespace tael::decision
