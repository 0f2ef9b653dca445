#include "backends/cuda/runtime/nvrtc.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include <nvrtc.h>

#include "backends/cuda/runtime/cpu_setting.h"
#include "backends/cuda/runtime/kernel_files.h"
#include "backends/cuda/runtime/shared_library.h"
#include "base/hash.h"
#include "base/strings.h"

namespace tael::cuda {
namespace {

constexpr int kOldestMajor = 12;
constexpr int kNewestMajor = 13;

#define TAEL_NVRTC_FUNCTIONS(X) \
  X(nvrtcCompileProgram)        \
  X(nvrtcCreateProgram)         \
  X(nvrtcDestroyProgram)        \
  X(nvrtcGetCUBIN)              \
  X(nvrtcGetCUBINSize)          \
  X(nvrtcGetErrorString)        \
  X(nvrtcGetNumSupportedArchs)  \
  X(nvrtcGetProgramLog)         \
  X(nvrtcGetProgramLogSize)     \
  X(nvrtcGetSupportedArchs)     \
  X(nvrtcVersion)

// Each ends in a slash, but for the empty one that stands for the system's own search.
std::vector<std::string> library_folders(int major) {
  std::vector<std::string> folders;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    const char* root = std::getenv(variable);
    if (root != nullptr && *root == '/') folders.push_back(fmt::format("{}/lib64/", root));
  }
  folders.insert(folders.end(),
                 {"", "/usr/local/cuda/lib64/", fmt::format("/usr/local/cuda-{}/lib64/", major),
                  "/opt/cuda/lib64/"});
  return folders;
}

std::vector<std::string> options_for(int architecture) {
  // Hopper's warpgroup instructions belong to sm_90a alone.
  return {fmt::format("--gpu-architecture=sm_{}{}", architecture, architecture == 90 ? "a" : ""),
          "--std=c++20",
          "--device-as-default-execution-space",
          "--fmad=false",
          "--ftz=false",
          "--prec-div=true",
          "--prec-sqrt=true",
          "--ptxas-options=--verbose"};
}

}  // namespace

struct Nvrtc::Functions {
#define TAEL_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  TAEL_NVRTC_FUNCTIONS(TAEL_DECLARE)
#undef TAEL_DECLARE

  std::string version;

  Functions(void* library, const std::string& folder) {
#define TAEL_BIND(name) bind_function(library, "NVRTC", TAEL_LINKED_NAME(name), name);
    TAEL_NVRTC_FUNCTIONS(TAEL_BIND)
#undef TAEL_BIND
    int major = 0;
    int minor = 0;
    check(nvrtcVersion(&major, &minor));
    version = fmt::format("{}.{}", major, minor);

    // NVRTC opens this by name alone, which finds it outside the system's folders only if it is
    // open already.
    dlopen(fmt::format("{}libnvrtc-builtins.so.{}", folder, version).c_str(),
           RTLD_NOW | RTLD_LOCAL);
  }

  void check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS)
      fail(ErrorCode::Unavailable, "NVRTC failed: {}", nvrtcGetErrorString(result));
  }
};

Nvrtc::Nvrtc(int newest_major) {
  newest_major = std::min(newest_major, kNewestMajor);
  for (int major = newest_major; major >= kOldestMajor; --major) {
    for (const std::string& folder : library_folders(major)) {
      const std::string path = fmt::format("{}libnvrtc.so.{}", folder, major);
      if (void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
        functions_ = std::make_unique<Functions>(library, folder);
        return;
      }
    }
  }
  fail(ErrorCode::Unavailable,
       "NVRTC, which compiles the GPU's kernels, is missing: libnvrtc.so.{} is not in "
       "$CUDA_HOME/lib64, on the library path, in /usr/local/cuda/lib64 or in /opt/cuda/lib64; "
       "install the CUDA toolkit, or use {}",
       newest_major, cpu_setting());
}

Nvrtc::~Nvrtc() = default;

void Nvrtc::check_architecture(int architecture) const {
  const Functions& nvrtc = *functions_;
  int count = 0;
  nvrtc.check(nvrtc.nvrtcGetNumSupportedArchs(&count));
  std::vector<int> supported(count);
  nvrtc.check(nvrtc.nvrtcGetSupportedArchs(supported.data()));
  if (std::ranges::count(supported, architecture) > 0) return;
  fail(ErrorCode::Unavailable,
       "NVRTC {} cannot compile for this GPU (sm_{}); install a CUDA toolkit that can, or use {}",
       nvrtc.version, architecture, cpu_setting());
}

Nvrtc::Output Nvrtc::compile(const std::string& source, int architecture) const {
  check_architecture(architecture);
  const Functions& nvrtc = *functions_;
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const KernelFile& file : kernel_files()) {
    names.push_back(file.name);
    texts.push_back(file.text);
  }
  nvrtcProgram program = nullptr;
  nvrtc.check(nvrtc.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu",
                                       static_cast<int>(names.size()), texts.data(), names.data()));
  const auto destroy = [&](nvrtcProgram* made) { nvrtc.nvrtcDestroyProgram(made); };
  const std::unique_ptr<nvrtcProgram, decltype(destroy)> owner(&program, destroy);

  const std::vector<std::string> options = options_for(architecture);
  std::vector<const char*> arguments;
  arguments.reserve(options.size());
  for (const std::string& option : options) arguments.push_back(option.c_str());
  const nvrtcResult result =
      nvrtc.nvrtcCompileProgram(program, static_cast<int>(arguments.size()), arguments.data());

  Output output;
  size_t size = 0;
  nvrtc.check(nvrtc.nvrtcGetProgramLogSize(program, &size));
  output.log.resize(size);
  nvrtc.check(nvrtc.nvrtcGetProgramLog(program, output.log.data()));
  if (size > 0) output.log.pop_back();
  if (result != NVRTC_SUCCESS) {
    fail(ErrorCode::Internal, "NVRTC {} failed to compile a kernel ({}):\n{}", nvrtc.version,
         nvrtc.nvrtcGetErrorString(result), output.log);
  }

  nvrtc.check(nvrtc.nvrtcGetCUBINSize(program, &size));
  output.cubin.resize(size);
  nvrtc.check(nvrtc.nvrtcGetCUBIN(program, output.cubin.data()));
  return output;
}

std::string Nvrtc::fingerprint(int architecture) const {
  uint64_t files = 0;
  for (const KernelFile& file : kernel_files()) files = checksum(file.text, files);
  return fmt::format("NVRTC {} {}, files {:016x}", functions_->version,
                     join(options_for(architecture), " "), files);
}

}  // namespace tael::cuda
