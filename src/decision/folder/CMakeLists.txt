find_package(yaml-cpp REQUIRED)
find_library(RE2 re2 REQUIRED)
tael_layer(folder USES tael_crypto tael_decision_constraints tael_explain tael_features tael_reasons
           PRIVATE tael_connectors tael_loader tael_net ${RE2} yaml-cpp)

# The program carries the schema, so that `tael schema` always prints that of its own reader.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS decision.schema.json)
file(READ decision.schema.json schema)
file(CONFIGURE OUTPUT decision_schema.inc CONTENT "R\"schema(@schema@)schema\"\n" @ONLY)
target_include_directories(tael_folder PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
