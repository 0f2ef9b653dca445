#!/usr/bin/env bash
# Builds the CPU's backend for 64-bit Arm, and checks under QEMU that NEON gives each conformance
# case the bits that the reference backend gives on this machine.
set -euo pipefail
folder=$PWD/build-arm
root=$folder/root

# Debian's libraries for Arm are unpacked here, so the system needs no second architecture.
if [[ ! -d $root ]]; then
  mkdir -p "$folder/apt/lists/partial"
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
    -o Dir::State="$folder/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$folder/apt")
  "${apt[@]}" update
  (cd "$folder/apt" && "${apt[@]}" download libfmt-dev libfmt9 libhwy-dev libhwy1 libpcre2-dev \
    libre2-dev libutf8proc-dev libxxhash-dev zlib1g-dev)
  for package in "$folder"/apt/*.deb; do dpkg-deb --extract "$package" "$root"; done
  # These lead to shared libraries that were not fetched. Without them, the archives are linked.
  find "$root" -xtype l -delete
fi

libraries=$root/usr/lib/aarch64-linux-gnu
[[ -f $folder/build.ninja ]] || PKG_CONFIG_SYSROOT_DIR=$root PKG_CONFIG_LIBDIR=$libraries/pkgconfig \
  cmake -S tests/arm/cross -B "$folder" -G Ninja -DCMAKE_SYSTEM_NAME=Linux -DMOLD=OFF \
  -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DCMAKE_FIND_ROOT_PATH="$root" >&2
cmake --build "$folder" --parallel "$(nproc)" >&2

rm -rf "$folder/cases" && mkdir "$folder/cases"
build/bin/write_cases "$folder/cases"
qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH="$libraries" \
  "$folder/bin/check_cases" "$folder"/cases/*.tael
