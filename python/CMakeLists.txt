# The Python package. pip builds it through scikit-build-core. Any other build leaves it in
# build/python, ready to import, if Tael's virtual environment has requirements/build.txt.
if(TAEL_SANITIZE)
  return()  # The interpreter could not load it.
endif()
find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module NumPy ${SKBUILD_SABI_COMPONENT})
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind CONFIG QUIET)
endif()
if(NOT nanobind_FOUND)
  if(SKBUILD)
    message(FATAL_ERROR "The Python package needs Python's headers (python3-dev), NumPy and nanobind")
  endif()
  message(STATUS "Building without the Python package, which needs requirements/build.txt")
  return()
endif()

# tael_extension(FOLDER target...) makes the module tael._FOLDER from the .cc files of that folder.
# In a wheel for Python 3.12 or later it keeps to the stable ABI, so every later Python loads it too.
function(tael_extension folder)
  set(target tael_python_${folder})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  nanobind_add_module(${target} STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${target} PRIVATE ${ARGN})
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME _${folder} LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/tael)
  add_dependencies(tael_python ${target})
  if(SKBUILD)
    install(TARGETS ${target} LIBRARY DESTINATION tael COMPONENT python)
  endif()
endfunction()

add_custom_target(tael_python)
add_dependencies(tael_python tael_modules)
tael_extension(native tael_model_jobs Python::NumPy)
tael_extension(decisions tael_jobs)
target_sources(tael_python_decisions PRIVATE native/frames.cc)
get_property(helpers DIRECTORY PROPERTY BUILDSYSTEM_TARGETS)
list(FILTER helpers INCLUDE REGEX ^nanobind-)  # Its library's name depends on the ABI.
target_compile_options(${helpers} PRIVATE -w)

if(SKBUILD)
  install(TARGETS tael RUNTIME DESTINATION tael/bin COMPONENT python)
else()
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/tael)
  file(CREATE_LINK ../../bin ${CMAKE_CURRENT_BINARY_DIR}/tael/bin SYMBOLIC)
  file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
       tael/*.py* tael/py.typed tael/_fitted)
  foreach(module IN LISTS modules)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${CMAKE_CURRENT_BINARY_DIR}/${module} SYMBOLIC)
  endforeach()
endif()
