ptflow_layer(engine FOLDERS engine engine/operations engine/cpu USES base OpenMP::OpenMP_C)

# The CPU kernels are compiled once for each instruction set, and chosen at run time.
function(cpu_kernel_set name)
    ptflow_sources(sources engine/cpu/kernels)
    add_library(cpu_${name} OBJECT ${sources})
    target_compile_definitions(cpu_${name} PRIVATE CPU_KERNEL_SET=${name})
    target_compile_options(cpu_${name} PRIVATE
        -O3 -fopenmp-simd -fno-math-errno -fno-trapping-math ${ARGN})
    target_sources(engine PRIVATE $<TARGET_OBJECTS:cpu_${name}>)
endfunction()

# Clang vectorises a float maximum only where there can be no NaN, so it leaves one loop scalar.
set_source_files_properties(engine/cpu/kernels/cross_entropy.c PROPERTIES
    COMPILE_OPTIONS $<$<C_COMPILER_ID:Clang>:-Wno-pass-failed>)

cpu_kernel_set(baseline)
if(ptflow_x86)
    cpu_kernel_set(avx2 -mavx2 -mfma)
    cpu_kernel_set(avx512 -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma)
endif()

ptflow_layer(worker FOLDERS . comm command embed train models models/*
    USES engine preprocessing ckpt PkgConfig::mpi PkgConfig::pmix ${CMAKE_DL_LIBS})
