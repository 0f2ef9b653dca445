#include "cli/explain_flags.h"

#include <cstdio>

#include "api/backends.h"
#include "jobs/tensor_inputs.h"
#include "table/whole_table.h"

namespace tael::cli {

Options ExplainFlags::options(std::string help) {
  return {{"--explain", &wanted, "", std::move(help)},
          {"--reference", &reference, "FILE",
           "A table of typical rows to explain against, such as 100 approved applicants"}};
}

std::shared_ptr<const Explainer> ExplainFlags::make(const Graph& graph, const ModelOptions& model,
                                                    const std::string& output,
                                                    TableOptions table) const {
  if (!wanted && !reference.empty())
    fail(ErrorCode::InvalidArgument, "--reference needs --explain");
  if (!wanted) return nullptr;
  const RowSchema schema = at_place(model.path, [&] { return RowSchema(graph); });
  std::vector<Tensor> group;
  if (!reference.empty()) {
    table.id_and_label_optional = true;
    group = at_place(reference, [&] { return read_whole_table(reference, schema, table); });
  }

  const std::vector<TensorView> views = views_of(group);
  const std::shared_ptr<const Backend> backend = make_backend(parse_device(model.device));
  std::shared_ptr<const Explainer> explainer;
  try {
    explainer = std::make_shared<const Explainer>(
        graph, *backend, ExplainOptions{.reference = views, .output = output});
  } catch (const Error& error) {
    if (error.code() == ErrorCode::InvalidArgument && !group.empty())
      fail(error.code(), "{}: {}", reference, error.what());
    fail(error.code(), "{}: {}", model.path, error.what());
  }
  fmt::print(stderr, "tael: explaining {} by the method {}{}\n", in_quotes(explainer->output()),
             method_name(explainer->method()),
             group.empty() ? "" : ", against " + counted(group[0].shape()[0], "row"));
  return explainer;
}

}  // namespace tael::cli
