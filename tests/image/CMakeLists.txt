ptflow_tests(USES image)
