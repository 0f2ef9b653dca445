# tael_layer(NAME [USES target...] [PRIVATE target...])
#
# Makes the library tael_NAME from the .cc files of the current folder. USES lists the layers below
# it and PRIVATE the outside libraries that its headers do not expose.
function(tael_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;PRIVATE")
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_library(tael_${name} STATIC ${sources})
  target_include_directories(tael_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(tael_${name} PUBLIC ${arg_USES} PRIVATE ${arg_PRIVATE})
endfunction()

# Adds every folder directly below the current one that has a CMakeLists.txt.
function(tael_add_folders)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()

# Optimises these files of the current folder lightly: code that runs rarely, with headers that are
# slow to compile. Never use -O0 in src/: the linker keeps one copy of each inline function, and an
# unoptimised std::string would slow the whole program.
function(tael_compile_quickly)
  set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS -O1)
endfunction()
