#include "import/text/tokenizer_files.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "import/document/scalars.h"
#include "import/text/tokenizer_steps.h"
#include "text/encoder.h"
#include "text/rewriting.h"

namespace tael {
namespace {

using text::EntryKind;

class EntryList {
 public:
  // WordPiece has a `prefix` for the pieces that continue a word.
  void continue_words_after(std::string_view prefix) { prefix_ = characters_of(prefix); }

  void add_piece(std::u32string piece, int32_t id) {
    if (prefix_ && piece.starts_with(*prefix_))
      add(EntryKind::WordRest, piece.substr(prefix_->size()), id);
    add(EntryKind::WordStart, std::move(piece), id);
  }

  void add(EntryKind kind, std::u32string entry, int32_t id) {
    check_model(id >= 0, "a token's id cannot be {}", id);
    entries_[static_cast<int>(kind)][std::move(entry)] = id;
  }

  std::optional<int32_t> find(std::string_view token) const {
    for (const EntryKind kind :
         {EntryKind::WordStart, EntryKind::RawToken, EntryKind::NormalToken}) {
      const auto& entries = entries_[static_cast<int>(kind)];
      if (const auto found = entries.find(characters_of(token)); found != entries.end())
        return found->second;
    }
    return std::nullopt;
  }

  int32_t id_of(std::string_view token) const {
    const std::optional<int32_t> id = find(token);
    check_model(id.has_value(), "the vocabulary lacks the token {}", excerpt(token));
    return *id;
  }

  std::vector<int32_t> build() const { return text::Vocabulary::build(entries_); }

 private:
  std::optional<std::u32string> prefix_;
  text::Entries entries_;
};

// The vocabulary of WordPiece and of BPE.
void read_pieces(const Element& model, EntryList& list) {
  for (const Element& piece : model["vocab"].members())
    list.add_piece(characters_of(piece.key()), piece.number<int32_t>());
}

void read_word_piece(const Element& model, EntryList& list, Tokenizer& tokenizer) {
  list.continue_words_after(model["continuing_subword_prefix"].string());
  read_pieces(model, list);
  tokenizer.settings = {{"longest_word", model["max_input_chars_per_word"].number<int64_t>()}};
}

// Each merge is a list of two entries or, in older files, both in one string.
Tensor read_merges(const Element& model, const EntryList& list, size_t prefix_size) {
  std::map<std::pair<int32_t, int32_t>, std::pair<int32_t, int32_t>> merges;
  merges[{text::kNoToken, text::kNoToken}] = {};  // It never applies, and the table is not empty.
  int32_t rank = 0;
  for (const Element& merge : model.items_of("merges")) {
    std::vector<std::string> pair;
    if (merge.is_list()) {
      pair = merge.texts();
    } else if (const std::string_view line = merge.string(); line.starts_with("#version")) {
      continue;
    } else {
      for (const std::string_view part : split_on(line, " ")) pair.emplace_back(part);
    }
    merge.check(pair.size() == 2 && pair[1].size() >= prefix_size, "expected two tokens");
    merge.blame([&] {
      merges[{list.id_of(pair[0]), list.id_of(pair[1])}] = {
          rank++, list.id_of(pair[0] + pair[1].substr(prefix_size))};
    });
  }
  std::vector<int32_t> numbers;
  for (const auto& [pair, result] : merges)
    numbers.insert(numbers.end(), {pair.first, pair.second, result.first, result.second});
  return Tensor::of({std::ssize(merges), 4}, numbers);
}

void read_byte_pairs(const Element& model, EntryList& list, Tokenizer& tokenizer) {
  if (const auto dropout = model.find("dropout"); dropout && dropout->number<double>() != 0)
    dropout->reject("this makes the tokens random; set it to null", ErrorCode::Unsupported);
  const auto affix = [&](std::string_view member) {
    const std::optional<Element> stated = model.find(member);
    return stated ? std::string(stated->string()) : std::string();
  };
  const std::string prefix = affix("continuing_subword_prefix");
  read_pieces(model, list);
  tokenizer.table = read_merges(model, list, prefix.size());
  tokenizer.settings = {{"prefix", prefix},
                        {"suffix", affix("end_of_word_suffix")},
                        {"fuses_unknown", int64_t{flag_of(model, "fuse_unk", false)}},
                        {"prefers_whole_word", int64_t{flag_of(model, "ignore_merges", false)}},
                        {"falls_back_on_bytes", int64_t{flag_of(model, "byte_fallback", false)}}};
}

// As that library's JSON parser reads it: the digits as a double, over a power of ten. That can be
// off in the last place, which settles the ties between spellings such as "a aa" and "aa a".
double read_score(const Element& score) {
  const auto exact = score.number<double>();
  score.check(std::isfinite(exact), "expected a finite score");
  std::string digits = score.text();
  const size_t point = digits.find('.');
  if (point == std::string::npos || digits.find_first_of("eE") != std::string::npos) return exact;
  digits.erase(point, 1);
  const std::optional<int64_t> whole = parse_scalar<int64_t>(digits);
  return whole ? static_cast<double>(*whole) / std::pow(10.0, digits.size() - point) : exact;
}

void read_unigram(const Element& model, EntryList& list, Tokenizer& tokenizer) {
  constexpr double kUnknownPenalty = 10;
  std::vector<double> scores;
  for (const Element& entry : model["vocab"].items()) {
    const std::vector<Element> pair = entry.items();
    entry.check(pair.size() == 2, "expected a token and its score");
    list.add_piece(characters_of(pair[0].string()), static_cast<int32_t>(scores.size()));
    scores.push_back(read_score(pair[1]));
  }
  model["vocab"].check(!scores.empty(), "expected at least one token");
  if (const std::optional<Element> unknown = model.find("unk_id")) {
    tokenizer.unknown_token = unknown->number<int32_t>();
    unknown->check(tokenizer.unknown_token >= 0 && tokenizer.unknown_token < std::ssize(scores),
                   "the vocabulary has no such token");
  }
  tokenizer.table = Tensor::of({std::ssize(scores)}, scores);
  tokenizer.settings = {{"unknown_score", std::ranges::min(scores) - kUnknownPenalty},
                        {"falls_back_on_bytes", int64_t{flag_of(model, "byte_fallback", false)}}};
}

void read_subwords(const Element& model, EntryList& list, Tokenizer& tokenizer) {
  // Early files name no type, and show it by their members.
  tokenizer.method = model.find("type")                       ? model["type"].string()
                     : model.find("max_input_chars_per_word") ? "WordPiece"
                     : model["vocab"].is_list()               ? "Unigram"
                                                              : "BPE";
  if (tokenizer.method == "WordPiece")
    read_word_piece(model, list, tokenizer);
  else if (tokenizer.method == "BPE")
    read_byte_pairs(model, list, tokenizer);
  else if (tokenizer.method == "Unigram")
    read_unigram(model, list, tokenizer);
  else
    refuse_part(model, "WordPiece, BPE or Unigram");
}

std::u32string normalized_token(std::u32string content, text::Steps normalizer) {
  const size_t most = text::most_rewritten(content.size());
  for (std::u32string buffer; !normalizer.empty() && !content.empty();) {
    text::Piece piece{content};
    check_model(text::rewrite(text::take_step(normalizer), piece, buffer, most),
                "the normalizer has no result for this token");
    content = std::u32string(piece.text);
  }
  return content;
}

void read_added_token(const Element& token, text::Steps normalizer, EntryList& list,
                      Tokenizer& tokenizer) {
  if (flag_of(token, "single_word", false))
    token["single_word"].reject("this option is not supported", ErrorCode::Unsupported);
  const auto id = token["id"].number<int32_t>();
  if (flag_of(token, "lstrip", false)) tokenizer.strip_before.push_back(id);
  if (flag_of(token, "rstrip", false)) tokenizer.strip_after.push_back(id);
  const std::u32string content = characters_of(token["content"].string());
  if (!flag_of(token, "normalized", !flag_of(token, "special", false)))
    return list.add(EntryKind::RawToken, content, id);
  token.blame([&] { list.add(EntryKind::NormalToken, normalized_token(content, normalizer), id); });
}

// A network that pools its last token finds it by this id, so a wrong one gives wrong scores.
int32_t find_padding(const EntryList& list, const Tokenizer& tokenizer, Padding padding) {
  if (padding.token) return list.id_of(*padding.token);
  for (const std::string_view usual : {"[PAD]", "<pad>"}) {
    if (const std::optional<int32_t> id = list.find(usual)) return *id;
  }
  check_model(tokenizer.method == "WordPiece" || !padding.is_read,
              R"(this tokenizer has no padding token; name the one that the network was trained )"
              R"(with in the description, such as "padding": "<|endoftext|>")");
  return 0;
}

void read_template(const Element& part, Tokenizer& tokenizer) {
  int texts = 0;
  for (const Element& piece : part["single"].items()) {
    const std::optional<Element> special = piece.find("SpecialToken");
    const Element type = (special ? *special : piece["Sequence"])["type_id"];
    if (type.number<int32_t>() != 0)
      type.reject("a single text's token type must be 0", ErrorCode::Unsupported);
    if (!special) {
      ++texts;
      continue;
    }
    const Element ids = part["special_tokens"][(*special)["id"].string()]["ids"];
    std::ranges::copy(ids.numbers<int64_t>(),
                      std::back_inserter(texts == 0 ? tokenizer.opening : tokenizer.closing));
  }
  part["single"].check(texts == 1, "expected one Sequence, but found {}", texts);
}

void read_post_processor(const Element& part, Tokenizer& tokenizer) {
  const std::string_view type = part["type"].string();
  if (type == "ByteLevel") return;  // It changes only the offsets of tokens.
  if (type == "Sequence") {
    for (const Element& each : part.items_of("processors")) read_post_processor(each, tokenizer);
    return;
  }
  if (!tokenizer.opening.empty() || !tokenizer.closing.empty())
    part.reject("only one processor may add tokens", ErrorCode::Unsupported);
  if (type == "TemplateProcessing") return read_template(part, tokenizer);
  if (type != "BertProcessing" && type != "RobertaProcessing")
    refuse_part(part,
                "TemplateProcessing, BertProcessing, RobertaProcessing, ByteLevel or Sequence");
  const auto id_in = [](const Element& pair) {
    pair.check(pair.items().size() == 2, "expected a token and its id");
    return pair.items()[1].number<int64_t>();
  };
  tokenizer.opening = {id_in(part["cls"])};
  tokenizer.closing = {id_in(part["sep"])};
}

}  // namespace

Tokenizer read_tokenizer_json(const Element& root, Padding padding) {
  Tokenizer tokenizer;
  EntryList list;
  const Element model = root["model"];
  read_subwords(model, list, tokenizer);

  std::vector<int32_t> normalizer;
  if (const auto part = root.find("normalizer")) read_normalizer(*part, normalizer);
  text::validate_steps(normalizer);
  for (const Element& token : root.items_of("added_tokens"))
    read_added_token(token, normalizer, list, tokenizer);

  std::vector<int32_t>& steps = tokenizer.steps;
  text::append_step({text::StepKind::AddedTokens, static_cast<int32_t>(EntryKind::RawToken)},
                    steps);
  steps.insert(steps.end(), normalizer.begin(), normalizer.end());
  text::append_step({text::StepKind::AddedTokens, static_cast<int32_t>(EntryKind::NormalToken)},
                    steps);
  if (const auto part = root.find("pre_tokenizer")) read_pre_tokenizer(*part, steps);
  text::validate_steps(steps);
  if (const auto part = root.find("post_processor")) read_post_processor(*part, tokenizer);

  if (tokenizer.method == "WordPiece" || model.find("unk_token"))
    tokenizer.unknown_token = list.id_of(model["unk_token"].string());
  const std::optional<Element> own = padding.token ? std::nullopt : root.find("padding");
  tokenizer.padding_token =
      own ? (*own)["pad_id"].number<int32_t>() : find_padding(list, tokenizer, padding);
  tokenizer.vocabulary = list.build();
  return tokenizer;
}

Tokenizer read_vocab_txt(std::string_view lines, bool lowercase, Padding padding) {
  EntryList list;
  list.continue_words_after("##");
  for (int32_t id = 0; !lines.empty(); ++id) {
    const std::string_view line = lines.substr(0, lines.find('\n'));
    lines.remove_prefix(std::min(line.size() + 1, lines.size()));
    std::u32string piece;
    check_model(text::decode_utf8(line, piece), "line {} is not valid UTF-8", id + 1);
    while (!piece.empty() && text::is_space(piece.back())) piece.pop_back();
    list.add_piece(std::move(piece), id);
  }
  for (const std::string_view special : {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"}) {
    if (const auto id = list.find(special))
      list.add(EntryKind::RawToken, characters_of(special), *id);
  }
  Tokenizer tokenizer{.vocabulary = list.build(),
                      .unknown_token = list.id_of("[UNK]"),
                      .method = "WordPiece",
                      .settings = {{"longest_word", text::WordPiece{}.longest_word}},
                      .opening = {list.id_of("[CLS]")},
                      .closing = {list.id_of("[SEP]")}};
  text::append_bert_steps({true, true, lowercase, lowercase}, tokenizer.steps);
  tokenizer.padding_token = find_padding(list, tokenizer, padding);
  return tokenizer;
}

}  // namespace tael
