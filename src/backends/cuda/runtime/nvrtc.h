#pragma once

#include <memory>
#include <string>

namespace tael::cuda {

// NVIDIA's compiler for kernels, opened at run time. It needs no GPU. Safe to share among threads.
class Nvrtc {
 public:
  struct Output {
    std::string cubin;
    std::string log;  // With each kernel's registers and spills.
  };

  // Opens the newest one whose major version is at most `newest_major`, since a driver cannot load
  // what a later one compiles. Throws Unavailable, saying where it looked.
  explicit Nvrtc(int newest_major = 13);
  ~Nvrtc();

  // Throws Unavailable unless it can compile for this architecture, such as 90 for sm_90.
  void check_architecture(int architecture) const;

  // The source may include the files of kernels/. Throws Internal with the compiler's messages.
  Output compile(const std::string& source, int architecture) const;

  // All besides the source that decides the result: the compiler, its options and those files.
  std::string fingerprint(int architecture) const;

 private:
  struct Functions;
  std::unique_ptr<const Functions> functions_;
};

}  // namespace tael::cuda
