# Writes OUTPUT, which defines kernel_files() with the text of FILES.
set(entries "")
foreach(path IN LISTS FILES)
  cmake_path(GET path FILENAME name)
  file(READ ${path} text)
  string(APPEND entries "{\"${name}\", R\"kernel(${text})kernel\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"backends/cuda/runtime/kernel_files.h\"

std::span<const tael::cuda::KernelFile> tael::cuda::kernel_files() {
static constexpr KernelFile kFiles[] = {
${entries}};
return kFiles;
}
")
