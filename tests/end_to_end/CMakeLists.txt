ptflow_tests(USES ckpt NEEDS ptflow)
ptflow_repeat_on_cuda(clipping layouts precision predict profile zero)

# It asks the module which GPUs there are.
target_link_libraries(end_to_end_precision_test PRIVATE worker)

target_compile_definitions(end_to_end_install_test PRIVATE CMAKE_PROGRAM="${CMAKE_COMMAND}")

# It reads the pictures.
target_link_libraries(end_to_end_swin_test PRIVATE image)

# These run on the host module alone.
foreach(subject command_gpus placement shortage)
    set_tests_properties(end_to_end/${subject} PROPERTIES LABELS cuda)
    if(TARGET ptflow-cuda-host)
        add_dependencies(end_to_end_${subject}_test ptflow-cuda-host)
    endif()
endforeach()

# Its recipe compiles it. This is for the warnings and for clang-tidy.
add_library(all_reduce_example OBJECT "${PROJECT_SOURCE_DIR}/recipes/command/all_reduce.c")
target_link_libraries(all_reduce_example PRIVATE PkgConfig::mpi)
