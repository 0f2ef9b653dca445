tael_layer(decision_graph USES tael_base PRIVATE tael_ops)
# This lets the loop over the scales of age be vectorised, which changes no bit.
set_source_files_properties(subgraph_tensors.cc PROPERTIES COMPILE_OPTIONS -O3)
