tael_layer(api USES tael_engine PRIVATE tael_explain tael_loader tael_cpu tael_cuda tael_onnxruntime tael_reference)
target_compile_features(tael_api PUBLIC cxx_std_20)  # For projects that link it.

tael_shared_library(tael_shared tael_api tael tael)

tael_add_folders()
