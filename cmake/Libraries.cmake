# The libraries that ptflow stands on. scripts/install-packages names their packages.

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS C)

pkg_check_modules(archive REQUIRED IMPORTED_TARGET libarchive)
pkg_check_modules(cjson REQUIRED IMPORTED_TARGET libcjson)
pkg_check_modules(curl REQUIRED libcurl)
pkg_check_modules(jpeg REQUIRED IMPORTED_TARGET libjpeg)
pkg_check_modules(mpi REQUIRED IMPORTED_TARGET ompi-c)
pkg_check_modules(nettle REQUIRED IMPORTED_TARGET nettle)
pkg_check_modules(pmix REQUIRED IMPORTED_TARGET pmix)
pkg_check_modules(png REQUIRED IMPORTED_TARGET libpng)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(uv REQUIRED IMPORTED_TARGET libuv)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(zlib REQUIRED IMPORTED_TARGET zlib)

# Some builds of xxHash can choose wider vector code at run time. The hashes are the same.
include(CheckLibraryExists)
include(CheckIncludeFile)
check_library_exists("${xxhash_LINK_LIBRARIES}" XXH3_64bits_dispatch "" xxhash_dispatches)
check_include_file(xxh_x86dispatch.h xxhash_has_dispatch_header)
if(xxhash_dispatches AND xxhash_has_dispatch_header)
    set_source_files_properties(base/hash.c PROPERTIES COMPILE_DEFINITIONS PTFLOW_XXHASH_DISPATCH)
endif()

# oneDNN picks its code by instruction set, so it is fast on processors newer than itself. Its
# sgemm is tuned only for x86-64.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
    set(ptflow_x86 ON)
endif()
option(PTFLOW_ONEDNN "Multiply matrices with oneDNN instead of OpenBLAS" ${ptflow_x86})

add_library(sgemm INTERFACE)
if(PTFLOW_ONEDNN)
    find_library(dnnl_library dnnl REQUIRED)
    find_path(dnnl_headers dnnl.h REQUIRED)
    target_include_directories(sgemm SYSTEM INTERFACE ${dnnl_headers})
    target_compile_definitions(sgemm INTERFACE PTFLOW_ONEDNN)
    target_link_libraries(sgemm INTERFACE ${dnnl_library})
else()
    pkg_check_modules(openblas REQUIRED IMPORTED_TARGET openblas)
    target_link_libraries(sgemm INTERFACE PkgConfig::openblas)
endif()
