# ptflow with one stage, whose ranks check what their collectives give them.
file(GLOB probe_sources CONFIGURE_DEPENDS probe/*.c)
add_executable(probe_ptflow ${probe_sources})
target_link_libraries(probe_ptflow PRIVATE commands)

ptflow_tests(USES base NEEDS probe_ptflow)

# Not through ptflow_repeat_on_cuda, since the GPU check would need six GPUs for it.
if(TARGET ptflow-cuda-host)
    add_dependencies(worker_comm_groups_test ptflow-cuda-host)
    add_test(NAME worker/comm/groups.cuda COMMAND worker_comm_groups_test)
    set_tests_properties(worker/comm/groups.cuda PROPERTIES LABELS cuda ENVIRONMENT
        "PTFLOW_TEST_DEVICE=cuda;PTFLOW_CUDA_MODULE=$<TARGET_FILE:ptflow-cuda-host>")
endif()
