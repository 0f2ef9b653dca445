find_package(Eigen3 3.4 REQUIRED NO_MODULE)
tael_layer(compress USES tael_engine tael_stats tael_table PRIVATE tael_page Eigen3::Eigen)

# Eigen is slow to compile, so its one user is kept out of the groups.
set_source_files_properties(refit.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
