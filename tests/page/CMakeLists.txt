tael_tests(page tael_page)
