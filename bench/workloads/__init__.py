"""The benchmark's models, and the code that makes every one of them from a seed.

`catalog` lists them and imports no library. `store` finds a model's files, and makes those that
are missing: forests by `forests`, and networks by `export`, from the recipes in the other modules.
The standard models are small enough to explain in a line. The zoo is what users bring: networks
built from their libraries' own classes, as each exporter and each of ONNX Runtime's tools writes
them. No weight is trained, since the benchmark measures speed and agreement, not accuracy.
"""
