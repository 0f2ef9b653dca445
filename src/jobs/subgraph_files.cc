#include "jobs/subgraph_files.h"

#include <filesystem>

#include "table/npy.h"

namespace tael {

void write_subgraph_files(const decision::Subgraph& subgraph,
                          std::span<const std::string_view> samples, const std::string& folder) {
  std::error_code left_to_the_files;
  std::filesystem::create_directories(folder, left_to_the_files);
  const std::string stem = std::filesystem::path(folder) / subgraph.name;
  OutputFile nodes(stem + ".nodes.npy");
  OutputFile mask(stem + ".mask.npy");
  const graph::SubgraphShape& shape = subgraph.shape;
  write_npy_header(DType::F32, {std::ssize(samples), shape.slots(), shape.width}, nodes);
  write_npy_header(DType::F32, {std::ssize(samples), shape.slots()}, mask);

  decision::SubgraphExpander expander(subgraph);
  for (const std::string_view sample : samples) {
    expander.expand(sample);
    nodes.write(expander.nodes().buffer().text());
    mask.write(expander.mask().buffer().text());
  }
  nodes.commit();
  mask.commit();
}

}  // namespace tael
