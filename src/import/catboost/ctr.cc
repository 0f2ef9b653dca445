#include "import/catboost/ctr.h"

#include <algorithm>
#include <numeric>

#include "import/document/scalars.h"

namespace tael::catboost {
namespace {

// One CTR for each prior and each class: a file with more would only swell when it is loaded.
constexpr size_t kMaxCtrsPerCount = 64;

class Ctr {
 public:
  Ctr(const Element& ctr, const Element& data, int64_t counts)
      : prior_good_(ctr["prior_numerator"].number<float>()),
        prior_total_(ctr["prior_denomerator"].number<float>()),  // As CatBoost spells it.
        shift_(ctr["shift"].number<float>()),
        scale_(ctr["scale"].number<float>()) {
    const std::string_view type = ctr["ctr_type"].string();
    const int64_t target = ctr["target_border_idx"].number<int32_t>();
    if (type == "Borders") {
      good_ = {counts > 2 ? target + 1 : 1, counts};
      total_ = {0, counts};
    } else if (type == "Buckets") {
      good_ = {target, target + 1};
      total_ = {0, counts};
    } else if (type == "Counter" || type == "FeatureFreq") {
      good_ = {0, 1};
      fixed_total_ = data["counter_denominator"].number<double>();
    } else if (type == "BinarizedTargetMeanValue" || type == "FloatTargetMeanValue") {
      good_ = {0, 1};
      total_ = {1, 2};
    } else {
      ctr.reject(fmt::format("the type {} is not supported", excerpt(type)),
                 ErrorCode::Unsupported);
    }
    ctr.check(good_.first >= 0 && std::max({good_.first, good_.second, total_.second}) <= counts,
              "it needs more than the {} counts that its table has for a key", counts);
  }

  // In float32, step by step as CatBoost does.
  float value(std::span<const double> counts) const {
    const auto sum = [&](const Range& range) {
      return std::accumulate(counts.begin() + range.first, counts.begin() + range.second, 0.0);
    };
    const auto good = static_cast<float>(sum(good_));
    const auto total = static_cast<float>(sum(total_) + fixed_total_);
    return ((good + prior_good_) / (total + prior_total_) + shift_) * scale_;
  }

 private:
  using Range = std::pair<int64_t, int64_t>;  // Of a key's counts, to be added up.

  float prior_good_;
  float prior_total_;
  float shift_;
  float scale_;
  Range good_;
  Range total_;
  double fixed_total_ = 0;
};

struct Records {
  std::vector<int64_t> keys;
  std::vector<double> counts;  // For each key in turn.
};

// In JSON, one list has each key and then its counts.
Records read_records(const Element& data, int64_t stride) {
  if (const std::optional<Element> keys = data.find("keys"))
    return {keys->numbers<int64_t>(), data["counts"].numbers<double>(keys->size() * (stride - 1))};
  const std::vector<Element> items = data["hash_map"].items();
  data.check(items.size() % stride == 0, "{} items are no whole number of records of {}",
             items.size(), stride);
  Records records;
  for (size_t i = 0; i < items.size(); ++i) {
    if (i % stride == 0)
      records.keys.push_back(static_cast<int64_t>(items[i].number<uint64_t>()));
    else
      records.counts.push_back(items[i].number<double>());
  }
  return records;
}

}  // namespace

CombinationTable read_ctr_table(const Element& data, std::span<const Element> ctrs) {
  const int64_t stride = data["hash_stride"].number<int32_t>();
  data.check(stride >= 2, "a record of {} items has no counts", stride);
  const Records records = read_records(data, stride);
  data.check(!records.keys.empty(), "it has no records");
  data.check(ctrs.size() <= kMaxCtrsPerCount * stride, "too many CTRs read it");
  const size_t width = stride - 1;
  std::vector<Ctr> formulas;
  for (const Element& ctr : ctrs) formulas.emplace_back(ctr, data, width);

  std::vector<std::pair<int64_t, size_t>> order;
  for (const int64_t key : records.keys) order.emplace_back(key, order.size());
  std::ranges::sort(order);

  CombinationTable table{.width = std::ssize(ctrs)};
  const auto add_values = [&](std::span<const double> counts) {
    for (const Ctr& formula : formulas) table.values.push_back(formula.value(counts));
  };
  for (const auto& [key, place] : order) {
    table.keys.push_back(key);
    add_values(std::span(records.counts).subspan(place * width, width));
  }
  add_values(std::vector<double>(width));
  return table;
}

}  // namespace tael::catboost
