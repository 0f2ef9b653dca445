find_package(pugixml REQUIRED)
tael_layer(import_pmml USES tael_import_ensemble PRIVATE tael_table pugixml::pugixml)
