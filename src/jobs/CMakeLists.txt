tael_layer(jobs USES tael_api tael_engine tael_explain tael_report tael_stats tael_table)

# What the jobs of models share with those of decisions is compiled apart from the latter, so that
# a program which only scores links no database.
set_target_properties(tael_jobs PROPERTIES UNITY_BUILD_MODE GROUP)
file(GLOB all_jobs CONFIGURE_DEPENDS *.cc)
set_source_files_properties(${all_jobs} PROPERTIES UNITY_GROUP decisions)
set_source_files_properties(ordered_work.cc overwrite.cc sample_rows.cc tensor_inputs.cc
                            PROPERTIES UNITY_GROUP shared)
tael_add_folders()
