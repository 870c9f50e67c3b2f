cmake_minimum_required(VERSION 3.22)
project(ptflow VERSION 0.1.0 LANGUAGES C)

option(PTFLOW_WERROR "Treat warnings as errors" OFF)
option(PTFLOW_SANITIZE "Build with ASan and UBSan" OFF)
option(PTFLOW_FUZZ "Build the libFuzzer targets, with clang; see scripts/fuzz" OFF)
option(PTFLOW_CUDA "Build the CUDA module when nvcc is there" ON)
option(PTFLOW_VIDEO "Build the video module when FFmpeg's libraries are there" ON)
option(PTFLOW_TESTS "Build the tests" ON)

include(cmake/Settings.cmake)
include(cmake/Libraries.cmake)

# The layers, lowest first. Each links only to those before it, as its includes do.
ptflow_layer(base FOLDERS base USES PkgConfig::cjson PkgConfig::xxhash Threads::Threads m
    ${CMAKE_DL_LIBS})
ptflow_layer(image FOLDERS image USES base PkgConfig::jpeg PkgConfig::png)
# Its loops over pixels have to be vectorised, and to round as Pillow's do.
target_compile_options(image PRIVATE -O3 -ffp-contract=off -fno-math-errno -fno-trapping-math)
ptflow_layer(video FOLDERS video USES image)
ptflow_layer(shard FOLDERS shard USES base PkgConfig::archive)
ptflow_layer(ckpt FOLDERS ckpt USES base)
ptflow_layer(pipeline FOLDERS pipeline USES base)
ptflow_layer(preprocessing FOLDERS pipeline/stages pipeline/stages/*
    USES pipeline image video shard ckpt PkgConfig::nettle PkgConfig::utf8proc PkgConfig::zlib)
# libcurl is loaded on demand.
target_include_directories(preprocessing SYSTEM PUBLIC ${curl_INCLUDE_DIRS})
add_subdirectory(worker)
ptflow_layer(orchestrator FOLDERS orchestrator orchestrator/launchers
    USES pipeline ckpt PkgConfig::uv PkgConfig::pmix)
add_subdirectory(orchestrator/report)

# The commands are a library, so that a test can give them stages of its own.
ptflow_sources(command_sources orchestrator/cli)
list(FILTER command_sources EXCLUDE REGEX "/main\\.c$")
add_library(commands STATIC ${command_sources})
target_compile_definitions(commands PRIVATE PTFLOW_VERSION="${PROJECT_VERSION}")
target_link_libraries(commands PUBLIC orchestrator report worker)

add_executable(ptflow orchestrator/cli/main.c)
target_link_libraries(ptflow PRIVATE commands)

include(cmake/Cuda.cmake)
include(cmake/Video.cmake)
include(cmake/Generated.cmake)
include(cmake/Install.cmake)
include(cmake/Package.cmake)
add_subdirectory(bench)

if(PTFLOW_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
