tael_layer(jobs USES tael_api tael_job_support tael_model_jobs tael_report)

# What the jobs of models share with those of decisions is a library of its own, so that a program
# which only scores links no database.
file(GLOB shared ordered_work.cc overwrite.cc sample_rows.cc tensor_inputs.cc)
get_target_property(others tael_jobs SOURCES)
list(REMOVE_ITEM others ${shared})
set_target_properties(tael_jobs PROPERTIES SOURCES "${others}")
add_library(tael_job_support STATIC ${shared})
target_link_libraries(tael_job_support PUBLIC tael_engine tael_explain tael_stats tael_table)
tael_add_folders()
