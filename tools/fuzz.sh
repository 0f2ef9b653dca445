#!/usr/bin/env bash
# fuzz.sh SECONDS [TARGET...]: runs libFuzzer on each target of tests/fuzz, with ASan and UBSan.
# It goes on from the corpus in build-fuzz/corpus, and leaves what it finds in build-fuzz/found.
set -euo pipefail
seconds=$1
targets=("${@:2}")
[[ ${#targets[@]} -gt 0 ]] || mapfile -t targets < <(ls build-fuzz/corpus)

[[ -f build-fuzz/build.ninja ]] || CC=clang-19 CXX=clang++-19 cmake -S . -B build-fuzz -G Ninja \
  -DTAEL_CUDA=OFF -DTAEL_SANITIZE=fuzzer-no-link,address,undefined >&2
mkdir -p build-fuzz/found
# A tensor too large for this is refused, as one too large for the machine would be.
export ASAN_OPTIONS=max_allocation_size_mb=64:allocator_may_return_null=1
for target in "${targets[@]}"; do
  cmake --build build-fuzz --parallel "$(nproc)" --target "fuzz_$target" >&2
  "build-fuzz/bin/fuzz_$target" -max_total_time="$seconds" -timeout=20 -max_len=8192 -verbosity=0 \
    -print_funcs=0 -print_final_stats=1 \
    -artifact_prefix="build-fuzz/found/$target-" "build-fuzz/corpus/$target"
done
