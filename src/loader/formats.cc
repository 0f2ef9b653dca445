#include "loader/formats.h"

#include "base/settings.h"
#include "base/strings.h"
#include "compiler/passes.h"
#include "compiler/row_layout.h"
#include "import/catboost/catboost.h"
#include "import/document/document.h"
#include "import/document/scalars.h"
#include "import/lightgbm/lightgbm.h"
#include "import/onnx/onnx.h"
#include "import/pmml/pmml.h"
#include "import/scorecard/scorecard.h"
#include "import/text/text_model.h"
#include "import/treelite/treelite.h"
#include "import/vocabulary/vocabulary.h"
#include "import/xgboost/xgboost.h"
#include "loader/advice.h"
#include "table/workbook.h"

namespace tael {
namespace {

// JSON and UBJSON are told apart by a member that only one format has at its top.
struct DocumentFormat {
  std::string_view member;
  Graph (*import)(const Element& root, const ModelFile& file, const ImportOptions& options);
};

constexpr DocumentFormat kDocumentFormats[] = {
    {"learner", [](const Element& root, const ModelFile&,
                   const ImportOptions& options) { return import_xgboost(root, options); }},
    {"features_info",
     [](const Element& root, const ModelFile&, const ImportOptions&) {
       return import_catboost(root, root.find("model_info"));
     }},
    {"tael_vocabulary",
     [](const Element& root, const ModelFile& file, const ImportOptions& options) {
       return import_vocabulary(root, file.path, options, file.load_part);
     }},
    {"tael_hybrid",
     [](const Element& root, const ModelFile& file, const ImportOptions& options) {
       return import_hybrid(root, file.path, options, file.load_part);
     }},
    {"tael_text",
     [](const Element& root, const ModelFile& file, const ImportOptions& options) {
       return import_text_model(root, file.path, options, file.load_part);
     }},
};

Graph import_document(const Document& document, const ModelFile& file,
                      const ImportOptions& options) {
  const Element root = document.root();
  refuse_lookalike(root);
  for (const DocumentFormat& format : kDocumentFormats) {
    if (root.find(format.member)) return format.import(root, file, options);
  }
  if (is_scorecard(root)) return import_scorecard(root);
  refuse_unknown("it is JSON, but not that of a model");
}

bool is_ubjson(const Buffer& bytes) {
  const std::string_view text = bytes.text();
  return text.size() > 1 && text[0] == '{' &&
         std::string_view("iUIlL#").find(text[1]) != std::string_view::npos;
}

bool is_json(const Buffer& bytes) {
  const std::string_view text = trim_space(bytes.text());
  return text.starts_with('{') || text.starts_with('[');
}

bool rows_are_independent(Graph graph) {
  remove_dead_code(graph);
  return find_row_layout(graph).has_value();
}

// Other zip archives, such as PyTorch's, have no such part.
bool is_excel_workbook(const Buffer& bytes) {
  return is_workbook(bytes.text()) &&
         bytes.text().find("xl/workbook.xml") != std::string_view::npos;
}

Graph import_workbook(const ModelFile& file, const ImportOptions& /*options*/) {
  std::vector<std::string> sheets = sheets_as_csv(file.bytes.text(), {});
  std::erase_if(sheets, [](const std::string& sheet) { return !is_scorecard(sheet); });
  check_model(
      sheets.size() == 1,
      "a workbook is a model only if just one sheet has a scorecard's columns, Variable, Bin "
      "and Points, and this has {}. The model comes first, then the data",
      counted(std::ssize(sheets), "such sheet"));
  return import_scorecard(sheets[0]);
}

struct Format {
  bool (*recognizes)(const Buffer& bytes);
  Graph (*import)(const ModelFile& file, const ImportOptions& options);
};

// The first that recognizes a file takes it.
constexpr Format kFormats[] = {
    {is_excel_workbook, import_workbook},
    // These two have no signature, and may begin with any byte.
    {[](const Buffer& bytes) { return is_old_xgboost(bytes.text()); },
     [](const ModelFile& file, const ImportOptions& options) {
       return import_old_xgboost(file.bytes.text(), options);
     }},
    {[](const Buffer& bytes) { return is_treelite(bytes.text()); },
     [](const ModelFile& file, const ImportOptions&) {
       return import_treelite(file.bytes.text());
     }},
    {[](const Buffer& bytes) { return is_cbm(bytes.text()); },
     [](const ModelFile& file, const ImportOptions&) { return import_cbm(file.bytes.text()); }},
    {is_ubjson,
     [](const ModelFile& file, const ImportOptions& options) {
       return import_document(Document::from_ubjson(file.bytes.text()), file, options);
     }},
    {is_json,
     [](const ModelFile& file, const ImportOptions& options) {
       return import_document(Document::from_json(file.bytes.text()), file, options);
     }},
    {[](const Buffer& bytes) { return is_pmml(bytes.text()); },
     [](const ModelFile& file, const ImportOptions&) { return import_pmml(file.bytes.text()); }},
    {[](const Buffer& bytes) { return is_lightgbm(bytes.text()); },
     [](const ModelFile& file, const ImportOptions& options) {
       return import_lightgbm(file.bytes.text(), options);
     }},
    {[](const Buffer& bytes) { return is_scorecard(bytes.text()); },
     [](const ModelFile& file, const ImportOptions&) {
       return import_scorecard(file.bytes.text());
     }},
    {is_onnx,
     [](const ModelFile& file, const ImportOptions& options) {
       return import_onnx(file.bytes, file.path, options,
                          [](const Graph& graph) { return rows_are_independent(graph); });
     }},
};

// Every format but XGBoost's holds just the rounds that count, so all_rounds is always met.
void refuse_unused_options(std::string_view format, const ImportOptions& options) {
  if (format == "Hybrid" || format == "Text") return;  // Its parts took the options.
  const auto only_for = [&](std::string_view owner, bool given, std::string_view option) {
    if (given && format != owner)
      fail(ErrorCode::InvalidArgument, "{} is only for {} models, and this is {}", option, owner,
           format);
  };
  only_for("XGBoost", options.missing.has_value(), setting_name("--missing"));
  only_for("LightGBM", !options.category_columns.empty(),
           setting_name("--category-column", "category_columns"));
  only_for("ONNX", !options.extra_outputs.empty(), "asking for inner tensors");
  only_for("ONNX", options.backend != "native", setting_name("--backend"));
}

}  // namespace

Graph import_model(const ModelFile& file, const ImportOptions& options) {
  for (const Format& format : kFormats) {
    if (!format.recognizes(file.bytes)) continue;
    Graph graph = format.import(file, options);
    refuse_unused_options(graph.format, options);
    return graph;
  }
  refuse_file(file.bytes.text());
}

}  // namespace tael
