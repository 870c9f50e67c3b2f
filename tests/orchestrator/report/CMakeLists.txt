ptflow_tests(USES report)
