tael_tests(table tael_table)
add_dependencies(table_tests tael_modules)
