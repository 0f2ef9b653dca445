#include "text/pattern.h"

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <string>

#define PCRE2_CODE_UNIT_WIDTH 32
#include <pcre2.h>

#include "base/error.h"
#include "text/characters.h"

namespace tael::text {
namespace {

constexpr size_t kNoMatch = std::u32string_view::npos;
constexpr size_t kMostKeptRegexes = 256;  // For each thread.

using Regex = std::shared_ptr<pcre2_code>;

PCRE2_SPTR units_of(std::u32string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

// Hugging Face's patterns are Oniguruma's, whose \s is exactly Unicode's white space.
std::u32string with_unicode_spaces(std::u32string_view pattern) {
  std::u32string result;
  for (size_t at = 0; at < pattern.size(); ++at) {
    const std::u32string_view escape = pattern.substr(at, pattern[at] == '\\' ? 2 : 1);
    result += escape == U"\\s"   ? U"\\p{White_Space}"
              : escape == U"\\S" ? U"\\P{White_Space}"
                                 : escape;
    at += escape.size() - 1;
  }
  return result;
}

Regex compile_regex(std::u32string_view pattern) {
  const std::u32string source = with_unicode_spaces(pattern);
  int error = 0;
  PCRE2_SIZE offset = 0;
  const uint32_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
  Regex regex(pcre2_compile(units_of(source), source.size(), options, &error, &offset, nullptr),
              pcre2_code_free);
  if (!regex) {
    std::array<PCRE2_UCHAR, 200> reason{};
    const int length = std::max(pcre2_get_error_message(error, reason.data(), reason.size()), 0);
    fail(ErrorCode::InvalidModel, "the regular expression is wrong: {}",
         std::string(reason.begin(), reason.begin() + length));
  }
  pcre2_jit_compile(regex.get(), PCRE2_JIT_COMPLETE);
  return regex;
}

// An operator keeps no state, so each thread keeps the patterns that it has compiled.
Regex regex_for(std::u32string_view pattern) {
  thread_local std::map<std::u32string, Regex, std::less<>> compiled;
  if (const auto found = compiled.find(pattern); found != compiled.end()) return found->second;
  if (compiled.size() == kMostKeptRegexes) compiled.clear();
  return compiled.emplace(pattern, compile_regex(pattern)).first->second;
}

struct Found {
  size_t start = kNoMatch;
  size_t end = 0;
  bool gave_up = false;
};

Found find_regex(const pcre2_code* regex, std::u32string_view text, size_t from) {
  thread_local const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const int result = pcre2_match(regex, units_of(text), text.size(), from, PCRE2_NO_UTF_CHECK,
                                 data.get(), nullptr);
  if (result < 0) return {.gave_up = result != PCRE2_ERROR_NOMATCH};
  const PCRE2_SIZE* ends = pcre2_get_ovector_pointer(data.get());
  return {ends[0], ends[1], ends[0] < from || ends[1] < ends[0]};
}

Found find_plain(const Step& step, std::u32string_view text, size_t from) {
  if (step.matcher == Matcher::Literal) {
    const size_t start = text.find(step.pattern, from);
    return {start, start + step.pattern.size()};
  }
  const auto found = std::find_if(text.begin() + from, text.end(),
                                  step.matcher == Matcher::Space ? is_space : is_punctuation);
  const auto start = static_cast<size_t>(found - text.begin());
  return found == text.end() ? Found{} : Found{start, start + 1};
}

}  // namespace

void check_regex(std::u32string_view pattern) { regex_for(pattern); }

bool for_each_segment(const Step& step, std::u32string_view text,
                      FunctionRef<bool(size_t, size_t, bool)> visit) {
  const Regex regex = step.matcher == Matcher::Regex ? regex_for(step.pattern) : nullptr;
  size_t done = 0;
  for (size_t from = 0; from <= text.size();) {
    const Found found = regex ? find_regex(regex.get(), text, from) : find_plain(step, text, from);
    if (found.gave_up) return false;
    if (found.start == kNoMatch) break;
    const bool is_empty = found.start == found.end;
    from = found.end + (is_empty ? 1 : 0);
    if (is_empty && done > 0 && found.end == done) continue;  // It touches the match before it.
    if (done < found.start && !visit(done, found.start, false)) return false;
    if (!visit(found.start, found.end, true)) return false;
    done = found.end;
  }
  return done == text.size() || visit(done, text.size(), false);
}

}  // namespace tael::text
