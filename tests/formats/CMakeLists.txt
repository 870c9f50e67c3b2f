ptflow_tests(USES base NEEDS ptflow)

# Each test copies some hundreds of small files, which a submit's syncs would then wait for.
if(IS_DIRECTORY /dev/shm)
    set_tests_properties(formats/models formats/newer formats/runs PROPERTIES
        ENVIRONMENT TMPDIR=/dev/shm)
endif()
