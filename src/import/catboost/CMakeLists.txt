find_path(FLATBUFFERS_HEADERS flatbuffers/flatbuffers.h REQUIRED)
tael_layer(import_catboost USES tael_import_ensemble)
target_include_directories(tael_import_catboost SYSTEM PRIVATE ${FLATBUFFERS_HEADERS})
