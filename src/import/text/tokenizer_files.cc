#include "import/text/tokenizer_files.h"

#include <algorithm>

#include "import/document/scalars.h"
#include "text/vocabulary.h"

namespace tael {
namespace {

using text::EntryKind;

std::u32string characters_of(std::string_view utf8) {
  std::u32string characters;
  check_model(text::decode_utf8(utf8, characters), "{} is not valid UTF-8", excerpt(utf8));
  return characters;
}

class EntryList {
 public:
  explicit EntryList(std::string_view prefix) : prefix_(characters_of(prefix)) {}

  void add_piece(std::u32string piece, int32_t id) {
    if (piece.starts_with(prefix_)) add(EntryKind::WordRest, piece.substr(prefix_.size()), id);
    add(EntryKind::WordStart, std::move(piece), id);
  }

  void add(EntryKind kind, std::u32string entry, int32_t id) {
    check_model(id >= 0, "a token's id cannot be {}", id);
    entries_[static_cast<int>(kind)][std::move(entry)] = id;
  }

  std::optional<int32_t> find(std::string_view token) const {
    for (const EntryKind kind : {EntryKind::WordStart, EntryKind::RawToken}) {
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

  int32_t usual_padding() const { return find("[PAD]").value_or(find("<pad>").value_or(0)); }
  std::vector<int32_t> build() const { return text::Vocabulary::build(entries_); }

 private:
  std::u32string prefix_;
  text::Entries entries_;
};

bool flag(const Element& part, std::string_view member, bool otherwise) {
  const std::optional<Element> stated = part.find(member);
  return stated ? stated->number<int32_t>() != 0 : otherwise;
}

[[noreturn]] void refuse_part(const Element& part, std::string_view known) {
  part["type"].reject(fmt::format("Tael reads WordPiece tokenizers as BERT's is, so this must be "
                                  "{}, not {}",
                                  known, excerpt(part["type"].string())),
                      ErrorCode::Unsupported);
}

void expect_type(const Element& part, std::string_view type) {
  if (part["type"].string() != type) refuse_part(part, type);
}

text::Normalizer read_normalizer(const Element& part) {
  expect_type(part, "BertNormalizer");
  const bool lowercase = flag(part, "lowercase", true);
  return {flag(part, "clean_text", true), flag(part, "handle_chinese_chars", true),
          flag(part, "strip_accents", lowercase), lowercase};
}

// Taking the spaces around a token (lstrip, rstrip) changes no id, as spaces make no tokens.
void read_added_token(const Element& token, const text::Normalizer& normalizer, EntryList& list) {
  if (flag(token, "single_word", false))
    token["single_word"].reject("this option is not supported", ErrorCode::Unsupported);
  const auto id = token["id"].number<int32_t>();
  const std::u32string content = characters_of(token["content"].string());
  if (!flag(token, "normalized", !flag(token, "special", false)))
    return list.add(EntryKind::RawToken, content, id);
  std::u32string normal;
  normalizer.apply(content, normal);
  list.add(EntryKind::NormalToken, std::move(normal), id);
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
  if (type == "TemplateProcessing") return read_template(part, tokenizer);
  if (type != "BertProcessing" && type != "RobertaProcessing")
    refuse_part(part, "TemplateProcessing, BertProcessing or RobertaProcessing");
  const auto id_in = [](const Element& pair) {
    pair.check(pair.items().size() == 2, "expected a token and its id");
    return pair.items()[1].number<int64_t>();
  };
  tokenizer.opening = {id_in(part["cls"])};
  tokenizer.closing = {id_in(part["sep"])};
}

}  // namespace

Tokenizer read_tokenizer_json(const Element& root) {
  const Element model = root["model"];
  if (model.find("type")) expect_type(model, "WordPiece");
  if (!model.find("max_input_chars_per_word"))  // Early files name no type.
    model.reject("this is not a WordPiece tokenizer", ErrorCode::Unsupported);
  expect_type(root["pre_tokenizer"], "BertPreTokenizer");

  Tokenizer tokenizer{.longest_word = model["max_input_chars_per_word"].number<int64_t>()};
  if (const auto part = root.find("normalizer")) tokenizer.normalizer = read_normalizer(*part);
  if (const auto part = root.find("post_processor")) read_post_processor(*part, tokenizer);

  EntryList list(model["continuing_subword_prefix"].string());
  for (const Element& piece : model["vocab"].members())
    list.add_piece(characters_of(piece.key()), piece.number<int32_t>());
  for (const Element& token : root.items_of("added_tokens"))
    read_added_token(token, tokenizer.normalizer, list);
  tokenizer.unknown_token = list.id_of(model["unk_token"].string());
  const std::optional<Element> padding = root.find("padding");
  tokenizer.padding_token = padding ? (*padding)["pad_id"].number<int32_t>() : list.usual_padding();
  tokenizer.vocabulary = list.build();
  return tokenizer;
}

Tokenizer read_vocab_txt(std::string_view lines, bool lowercase) {
  EntryList list("##");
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
  return {.vocabulary = list.build(),
          .normalizer = {true, true, lowercase, lowercase},
          .unknown_token = list.id_of("[UNK]"),
          .padding_token = list.usual_padding(),
          .opening = {list.id_of("[CLS]")},
          .closing = {list.id_of("[SEP]")}};
}

}  // namespace tael
