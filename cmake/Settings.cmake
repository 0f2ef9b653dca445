# Compiler settings shared by every target.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Most of a file's compile time goes to its headers, so the files of a folder are compiled in groups.
# Two files of one folder therefore cannot give the same name to different private things.
option(CMAKE_UNITY_BUILD "Compile the files of a folder in groups" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")

# Contraction would fuse a*b+c in some kernels and not in others: see docs/internals/numerics.md. The other
# two flags change no result, and let loops over sqrt and comparisons be vectorised.
add_compile_options(-ffp-contract=off -fno-math-errno -fno-trapping-math)
add_compile_options(-Wall -Wextra -Wshadow -Werror -Wno-missing-field-initializers -Wno-sign-compare)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports these inside std::string, std::optional and its own intrinsics.
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)
elseif(SKBUILD)
  add_compile_options(-Wno-error)  # A newer compiler's warning must not stop pip.
endif()

if(TAEL_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1")
  add_compile_options(-fsanitize=${TAEL_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_options(-Wno-error)  # Instrumented code draws false warnings.
  add_link_options(-fsanitize=${TAEL_SANITIZE})
endif()

# The Python that has requirements/build.txt. Under pip, it has been named already.
find_program(Python_EXECUTABLE python NO_DEFAULT_PATH
             PATHS $ENV{XDG_CACHE_HOME}/tael/venv/bin $ENV{HOME}/.cache/tael/venv/bin)

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER
      ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
endif()
find_program(MOLD mold)
if(MOLD)
  add_link_options(-fuse-ld=mold)
endif()
