#include "text/steps.h"

#include <algorithm>

#include <utf8proc.h>

#include "base/error.h"
#include "text/pattern.h"
#include "text/vocabulary.h"

namespace tael::text {
namespace {

// A step is these numbers, then its pattern, then its content.
enum StepField : uint8_t { kKind, kOption, kMatcher, kPatternSize, kContentSize, kStepFields };

bool is_valid_text(std::u32string_view text) {
  return std::ranges::all_of(text, [](char32_t character) {
    const auto code = static_cast<utf8proc_int32_t>(character);
    return code >= 0 && utf8proc_codepoint_valid(code);
  });
}

}  // namespace

void append_step(const Step& step, std::vector<int32_t>& steps) {
  steps.insert(
      steps.end(),
      {static_cast<int32_t>(step.kind), step.option, static_cast<int32_t>(step.matcher),
       static_cast<int32_t>(step.pattern.size()), static_cast<int32_t>(step.content.size())});
  steps.insert(steps.end(), step.pattern.begin(), step.pattern.end());
  steps.insert(steps.end(), step.content.begin(), step.content.end());
}

Step take_step(Steps& steps) {
  const auto* characters = reinterpret_cast<const char32_t*>(steps.data() + kStepFields);
  const auto pattern_size = static_cast<size_t>(steps[kPatternSize]);
  const auto content_size = static_cast<size_t>(steps[kContentSize]);
  const Step step{static_cast<StepKind>(steps[kKind]),
                  steps[kOption],
                  static_cast<Matcher>(steps[kMatcher]),
                  {characters, pattern_size},
                  {characters + pattern_size, content_size}};
  steps = steps.subspan(kStepFields + pattern_size + content_size);
  return step;
}

void append_bert_steps(const Normalizer& normalizer, std::vector<int32_t>& steps) {
  const Step bert[] = {
      {StepKind::AddedTokens, static_cast<int32_t>(EntryKind::RawToken)},
      {StepKind::Bert, normalizer.bits()},
      {StepKind::AddedTokens, static_cast<int32_t>(EntryKind::NormalToken)},
      {StepKind::Split, static_cast<int32_t>(Delimiter::Removed), Matcher::Space},
      {StepKind::Split, static_cast<int32_t>(Delimiter::Isolated), Matcher::Punctuation}};
  for (const Step& step : bert) append_step(step, steps);
}

void validate_steps(Steps steps) {
  constexpr std::string_view kDamaged = "the tokenizer's steps are damaged";
  for (int count = 0; !steps.empty(); ++count) {
    check_model(count < kMostSteps, "a tokenizer may have at most {} steps", kMostSteps);
    check_model(
        steps.size() >= kStepFields && steps[kPatternSize] >= 0 && steps[kContentSize] >= 0 &&
            int64_t{steps[kPatternSize]} + steps[kContentSize] <= std::ssize(steps) - kStepFields,
        "{}", kDamaged);
    const Step step = take_step(steps);
    check_model(step.kind <= StepKind::Split && step.matcher <= Matcher::Punctuation, "{}",
                kDamaged);
    if (step.kind == StepKind::AddedTokens)
      check_model(step.option >= 0 && step.option < kEntryKinds, "{}", kDamaged);
    if (step.kind == StepKind::CharacterMap) continue;  // Its look-ups check their bounds.
    check_model(is_valid_text(step.pattern) && is_valid_text(step.content), "{}", kDamaged);
    if (step.matcher == Matcher::Regex) check_regex(step.pattern);
  }
}

}  // namespace tael::text
