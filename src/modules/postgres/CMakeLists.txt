find_package(PostgreSQL REQUIRED)
tael_module(postgres tael_connectors tael_json tael_net PostgreSQL::PostgreSQL)
