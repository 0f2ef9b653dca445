find_package(SQLite3 REQUIRED GLOBAL)
tael_layer(log USES tael_connectors tael_crypto tael_features tael_net PRIVATE SQLite::SQLite3)
