#include "engine/engine_file.h"

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "base/arithmetic.h"
#include "base/file.h"
#include "base/function_ref.h"
#include "base/hash.h"
#include "engine/archive.h"
#include "engine/graph_record.h"

namespace tael {
namespace {

// As in PNG, these bytes do not survive a transfer in text mode.
constexpr std::string_view kMagic = "\x89TAEL\r\n\x1a";
constexpr uint32_t kFormatVersion = 1;
constexpr uint32_t kNumericsVersion = 1;

struct Header {
  char magic[8];
  uint64_t checksum;  // Of the rest of the header and the section table.
  uint32_t format_version;
  uint32_t numerics_version;
  uint64_t file_size;
  uint64_t section_count;
};

// A reader skips the kinds from kFirstCache on that it does not know.
enum SectionKind : uint64_t {
  kGraph = 1,
  kTensor = 2,
  kFirstCache = 1000,
  kTuning = 1000,
  kPackedForest = 1001,
};

struct Section {
  uint64_t kind;
  uint64_t offset;
  uint64_t size;
  uint64_t checksum;
};

static_assert(sizeof(Header) == 40 && sizeof(Section) == 32);

uint64_t front_checksum(const Buffer& front) {
  return checksum(front.bytes().subspan(offsetof(Header, format_version)));
}

[[noreturn]] void fail_damaged(std::string_view what) {
  fail(ErrorCode::InvalidModel,
       "the engine file is damaged: {}. Copy it again, or rebuild it with `tael build`", what);
}

std::vector<Section> read_section_table(const Buffer& file) {
  Header header{};
  if (file.size() < sizeof header) fail_damaged("it ends inside its header");
  std::memcpy(&header, file.data(), sizeof header);
  if (header.section_count > (file.size() - sizeof header) / sizeof(Section))
    fail_damaged("it ends inside its table of sections");
  const Buffer front = file.slice(0, sizeof header + header.section_count * sizeof(Section));
  if (front_checksum(front) != header.checksum)
    fail_damaged("its header does not match its checksum");
  if (header.format_version != kFormatVersion || header.numerics_version != kNumericsVersion) {
    fail(ErrorCode::Unsupported,
         "the engine file has format {} and numerics {}, but this Tael reads format {} and "
         "numerics {}. "
         "Upgrade Tael, or rebuild the engine with this version",
         header.format_version, header.numerics_version, kFormatVersion, kNumericsVersion);
  }
  if (header.file_size != file.size())
    fail_damaged(
        fmt::format("it has {} bytes, but was written with {}", file.size(), header.file_size));

  std::vector<Section> sections(header.section_count);
  std::ranges::copy(front.bytes().subspan(sizeof header),
                    reinterpret_cast<std::byte*>(sections.data()));
  return sections;
}

template <class Archive>
void transfer_tuning(Archive& archive, std::vector<TunedChoice>& choices) {
  choices.resize(archive.count(choices.size()));
  for (TunedChoice& choice : choices)
    transfer_all(archive, choice.hardware, choice.question, choice.answer);
}

Buffer encode_tuning(std::vector<TunedChoice> choices) {
  ArchiveWriter out;
  transfer_tuning(out, choices);
  return Buffer::copy_of(std::as_bytes(std::span(out.bytes())));
}

void lay_out_engine_file(const Graph& graph, FunctionRef<void(std::string_view)> write) {
  const GraphRecord record = encode_graph(graph);
  std::vector<Buffer> contents{record.description};
  contents.insert(contents.end(), record.tensors.begin(), record.tensors.end());
  std::vector<SectionKind> kinds(contents.size(), kTensor);
  kinds[0] = kGraph;
  contents.insert(contents.end(), record.packed_forests.begin(), record.packed_forests.end());
  kinds.resize(contents.size(), kPackedForest);
  if (!graph.tuning.empty()) {
    contents.push_back(encode_tuning(graph.tuning));
    kinds.push_back(kTuning);
  }

  const Buffer front = Buffer::allocate(sizeof(Header) + contents.size() * sizeof(Section));
  const std::span sections(reinterpret_cast<Section*>(front.data() + sizeof(Header)),
                           contents.size());
  uint64_t end = front.size();
  for (size_t index = 0; index < contents.size(); ++index) {
    const uint64_t offset = round_up(end, Buffer::kAlignment);
    sections[index] = {kinds[index], offset, contents[index].size(),
                       checksum(contents[index].bytes())};
    end = offset + contents[index].size();
  }
  Header& header = *front.as<Header>();
  header = {{}, 0, kFormatVersion, kNumericsVersion, end, contents.size()};
  std::ranges::copy(kMagic, header.magic);
  header.checksum = front_checksum(front);

  write(front.text());
  end = front.size();
  for (size_t index = 0; index < contents.size(); ++index) {
    write(std::string(sections[index].offset - end, '\0'));
    write(contents[index].text());
    end = sections[index].offset + sections[index].size;
  }
}

}  // namespace

bool is_engine_file(const Buffer& bytes) { return bytes.text().starts_with(kMagic.substr(0, 5)); }

void write_engine_file(const Graph& graph, const std::string& path) {
  OutputFile file(path);
  lay_out_engine_file(graph, [&](std::string_view piece) { file.write(piece); });
  file.commit();
}

std::string engine_file_bytes(const Graph& graph) {
  std::string bytes;
  lay_out_engine_file(graph, [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

Graph read_engine_file(const Buffer& bytes) {
  if (!bytes.text().starts_with(kMagic))
    fail_damaged("its first bytes are wrong, as after a transfer in text mode");
  const std::vector<Section> sections = read_section_table(bytes);

  GraphRecord record;
  std::vector<TunedChoice> tuning;
  uint64_t end = sizeof(Header) + sections.size() * sizeof(Section);
  for (const Section& section : sections) {
    const Buffer gap = bytes.slice(end, section.offset - end);
    const Buffer content = bytes.slice(section.offset, section.size);
    if (gap.text().find_first_not_of('\0') != std::string_view::npos ||
        checksum(content.bytes()) != section.checksum) {
      fail_damaged(
          fmt::format("the section at byte {} does not match its checksum", section.offset));
    }
    end = section.offset + section.size;

    if (section.kind == kGraph) {
      record.description = content;
    } else if (section.kind == kTensor) {
      record.tensors.push_back(content);
    } else if (section.kind == kPackedForest) {
      record.packed_forests.push_back(content);
    } else if (section.kind == kTuning) {
      ArchiveReader in(content.text());
      transfer_tuning(in, tuning);
    } else if (section.kind < kFirstCache) {
      fail(ErrorCode::Unsupported,
           "the engine file has a section of kind {}, which needs a newer Tael", section.kind);
    }
  }
  Graph graph = decode_graph(record);
  graph.tuning = std::move(tuning);
  return graph;
}

}  // namespace tael
