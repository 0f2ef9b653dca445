tael_tests(table tael_table)
