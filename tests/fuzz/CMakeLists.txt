file(GLOB driver_sources CONFIGURE_DEPENDS *.c)
list(FILTER driver_sources EXCLUDE REGEX "_test\\.c$")
add_library(fuzz_driver STATIC ${driver_sources})
target_link_libraries(fuzz_driver PUBLIC base PkgConfig::zlib)

add_executable(fuzz_properties_test properties_test.c)
target_link_libraries(fuzz_properties_test PRIVATE test_support)
add_test(NAME fuzz/properties COMMAND fuzz_properties_test)

# fuzz_target(<name> <library>...): targets/<name>.c, for the suite and as libFuzzer's fuzz_<name>.
function(fuzz_target name)
    add_library(harness_${name} STATIC targets/${name}.c)
    target_link_libraries(harness_${name} PUBLIC fuzz_driver ${ARGN})
    target_link_libraries(fuzz_properties_test PRIVATE harness_${name})

    if(PTFLOW_FUZZ)
        add_executable(fuzz_${name} libfuzzer/entry.c)
        target_compile_definitions(fuzz_${name} PRIVATE
            TARGET=${name}_target BUILT_FROM="${PROJECT_SOURCE_DIR}")
        target_link_libraries(fuzz_${name} PRIVATE harness_${name} -fsanitize=fuzzer)
    endif()
endfunction()

if(PTFLOW_FUZZ)
    # Coverage of the driver would only reward odd bundles.
    target_compile_options(fuzz_driver PRIVATE -fno-sanitize=fuzzer-no-link)

    # A recipe needs the stages' options, which bring the engine with them. It never runs.
    foreach(idle IN ITEMS engine cpu_baseline cpu_avx2 cpu_avx512)
        if(TARGET ${idle})
            target_compile_options(${idle} PRIVATE -O0 -g0 -fno-sanitize=all)
        endif()
    endforeach()
endif()

# The harness answers in place of Slurm's programs and the hub, and drops what would be passed on.
fuzz_target(answers orchestrator worker)
target_link_options(harness_answers INTERFACE
    LINKER:--wrap=slurm_ask,--wrap=hub_client_ask,--wrap=http_header
    LINKER:--wrap=report_send,--wrap=dprintf)

fuzz_target(events orchestrator report)
fuzz_target(index shard)
fuzz_target(labels preprocessing)
fuzz_target(manifests ckpt shard)
fuzz_target(npy preprocessing)
fuzz_target(recipes worker)
fuzz_target(safetensors ckpt)
fuzz_target(tables preprocessing)
fuzz_target(tokenizer preprocessing)
