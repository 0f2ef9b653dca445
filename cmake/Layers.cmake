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

# Makes the library libFILE.so, which users link as tael::NAME: the layer, with all that it needs of
# Tael inside and hidden.
function(tael_shared_library target layer name file)
  add_library(${target} SHARED $<TARGET_OBJECTS:${layer}>)
  add_library(tael::${name} ALIAS ${target})
  target_link_libraries(${target} PRIVATE ${layer})
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed)
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_compile_features(${target} INTERFACE cxx_std_20)
  add_dependencies(${target} tael_modules)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${file} EXPORT_NAME ${name} LINKER_LANGUAGE CXX
    VERSION ${PROJECT_VERSION} SOVERSION 0.1  # It changes only when programs must be linked again.
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endfunction()

# tael_module(NAME target...)
#
# Makes the module lib/tael/NAME.so from the .cc files of the current folder: see src/base/module.h.
# It is built with the program and with the Python package, and installed with either.
function(tael_module name)
  set(target tael_module_${name})
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_library(${target} MODULE ${sources})
  target_link_libraries(${target} PRIVATE tael_base ${ARGN})
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed)
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} INSTALL_RPATH $ORIGIN
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/tael)
  add_dependencies(tael_modules ${target})
  install(TARGETS ${target} LIBRARY ${TAEL_AMONG_MODULES})
endfunction()

add_custom_target(tael_modules)
# The arguments of install() that put a file in the modules' folder.
if(SKBUILD)
  set(TAEL_AMONG_MODULES DESTINATION tael/lib/tael COMPONENT python)
else()
  set(TAEL_AMONG_MODULES DESTINATION lib/tael)
endif()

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
