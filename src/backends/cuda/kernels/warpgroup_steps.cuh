#pragma once

// Hopper's steps on the tensor cores. A warpgroup of four warps takes them straight from shared
// memory, while its threads go on. They give the same bits as add_step.

#include "tensor_cores.cuh"

namespace tael::gpu {

constexpr int kGroupThreads = 4 * kWarpSize;

// The shuffle shows the compiler that a warp agrees, so descriptions stay in uniform registers.
inline int warpgroup() { return __shfl_sync(0xFFFFFFFF, threadIdx.x / kGroupThreads, 0); }

// Describes lines of a panel to the tensor cores.
struct StepOperand {
  unsigned low_word;

  // One step of them, or of those that lie so many lines further, a multiple of 8.
  __forceinline__ unsigned long long step(int index, int further_lines = 0) const {
    constexpr unsigned long long kSwizzledAndStrided = 1ULL << 62 | 64ULL << 32;  // In units.
    return kSwizzledAndStrided | (low_word + 2 * index + kLineUnits * further_lines);
  }
};

// The first line must be aligned to 1,024 bytes.
__forceinline__ StepOperand describe_lines(const PanelLine* lines) {
  return {(shared_address(lines) & 0x3FFFF) / 16 | 1U << 16};
}

// An instruction names each of its sums, so its text and its operands are listed for each width.
// The two descriptions are declared as outputs only so that they are always %0 and %1.
#define TAEL_TEXT_16 "%2, %3, %4, %5, %6, %7, %8, %9"
#define TAEL_TEXT_32 TAEL_TEXT_16 ", %10, %11, %12, %13, %14, %15, %16, %17"
#define TAEL_TEXT_48 TAEL_TEXT_32 ", %18, %19, %20, %21, %22, %23, %24, %25"
#define TAEL_TEXT_64 TAEL_TEXT_48 ", %26, %27, %28, %29, %30, %31, %32, %33"
#define TAEL_TEXT_96 \
  TAEL_TEXT_64 ", %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49"
#define TAEL_TEXT_128 \
  TAEL_TEXT_96 ", %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65"
#define TAEL_TEXT_192                                                                       \
  TAEL_TEXT_128                                                                             \
  ", %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, " \
  "%83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97"
#define TAEL_TEXT_256                                                                          \
  TAEL_TEXT_192                                                                                \
  ", %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, " \
  "%113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127, " \
  "%128, %129"
#define TAEL_FOUR(kind, at) \
  kind(sums[at]), kind(sums[at + 1]), kind(sums[at + 2]), kind(sums[at + 3])
#define TAEL_SIXTEEN(kind, at) \
  TAEL_FOUR(kind, at), TAEL_FOUR(kind, at + 4), TAEL_FOUR(kind, at + 8), TAEL_FOUR(kind, at + 12)
#define TAEL_SUMS_16(kind) TAEL_FOUR(kind, 0), TAEL_FOUR(kind, 4)
#define TAEL_SUMS_32(kind) TAEL_SIXTEEN(kind, 0)
#define TAEL_SUMS_48(kind) TAEL_SUMS_32(kind), TAEL_FOUR(kind, 16), TAEL_FOUR(kind, 20)
#define TAEL_SUMS_64(kind) TAEL_SUMS_32(kind), TAEL_SIXTEEN(kind, 16)
#define TAEL_SUMS_96(kind) TAEL_SUMS_64(kind), TAEL_SIXTEEN(kind, 32)
#define TAEL_SUMS_128(kind) TAEL_SUMS_96(kind), TAEL_SIXTEEN(kind, 48)
#define TAEL_SUMS_192(kind) TAEL_SUMS_128(kind), TAEL_SIXTEEN(kind, 64), TAEL_SIXTEEN(kind, 80)
#define TAEL_SUMS_256(kind) TAEL_SUMS_192(kind), TAEL_SIXTEEN(kind, 96), TAEL_SIXTEEN(kind, 112)
#define TAEL_STEP(columns, form, kind, options)                                           \
  if constexpr (kColumns == columns)                                                      \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns form " {" TAEL_TEXT_##columns \
               "}, %0, %1, " options ";"                                                  \
               : "+l"(x), "+l"(weights), TAEL_SUMS_##columns(kind))
#define TAEL_STEP_OF_ANY_WIDTH(...) \
  TAEL_STEP(16, __VA_ARGS__);       \
  TAEL_STEP(32, __VA_ARGS__);       \
  TAEL_STEP(48, __VA_ARGS__);       \
  TAEL_STEP(64, __VA_ARGS__);       \
  TAEL_STEP(96, __VA_ARGS__);       \
  TAEL_STEP(128, __VA_ARGS__);      \
  TAEL_STEP(192, __VA_ARGS__);      \
  TAEL_STEP(256, __VA_ARGS__)

// Starts a step for 64 lines of x, 16 for each warp, and kColumns lines of the weights. A lane's
// sums[j] is of row lane / 4 + j / 2 % 2 * 8, and of line j / 4 * 8 + lane % 4 * 2 + j % 2.
template <class Element, int kColumns, class Sum>
  requires(kColumns % (kColumns <= 64    ? 16
                       : kColumns <= 128 ? 32
                                         : 64) ==
               0 &&
           kColumns <= 256)
__forceinline__ void start_warpgroup_step(unsigned long long x, unsigned long long weights,
                                          Sum* sums) {
  if constexpr (math::kSame<Element, math::Float16>) {
    TAEL_STEP_OF_ANY_WIDTH("k16.f32.f16.f16", "+f", "1, 1, 1, 0, 0");
  } else if constexpr (math::kSame<Element, math::BFloat16>) {
    TAEL_STEP_OF_ANY_WIDTH("k16.f32.bf16.bf16", "+f", "1, 1, 1, 0, 0");
  } else {
    TAEL_STEP_OF_ANY_WIDTH("k32.s32.s8.s8", "+r", "1");
  }
}

#define TAEL_STEP_FROM_REGISTERS(types)                                              \
  asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32." types " {" TAEL_TEXT_64 \
               "}, {%34, %35, %36, %37}, %0, 1, 1, 1, 1;"                            \
               : "+l"(lines), "+l"(unused), TAEL_SUMS_64("+f")                       \
               : "r"(x.x), "r"(x.y), "r"(x.z), "r"(x.w))

// The same with x in registers, as add_step takes its first operand, and the other factor
// transposed: it is 16 `lines`, each with 64 columns.
template <class Element>
__forceinline__ void start_transposed_step(uint4 x, unsigned long long lines, float* sums) {
  unsigned long long unused = 0;
  if constexpr (math::kSame<Element, math::Float16>)
    TAEL_STEP_FROM_REGISTERS("f16.f16");
  else
    TAEL_STEP_FROM_REGISTERS("bf16.bf16");
}

// These three go before a run of steps, after it, and before its sums are touched.
inline void begin_warpgroup_steps() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
inline void commit_warpgroup_steps() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}
template <int kPendingRuns>
__forceinline__ void await_warpgroup_steps() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPendingRuns) : "memory");
}

// A warpgroup that only fetches can leave its registers to those that hold sums.
template <int kCount>
__forceinline__ void lower_registers_to() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}
template <int kCount>
__forceinline__ void raise_registers_to() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}

}  // namespace tael::gpu
