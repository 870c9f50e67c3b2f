# How all C in the project is compiled, and the helpers that name it by folder.

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()

# Assertions guard our own invariants, cost nothing that shows, and stay on in every build.
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")
set(CMAKE_C_FLAGS_RELEASE "-O2")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# An install goes on using the libraries that the build found, such as a cluster's own Open MPI.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
    set(ptflow_x86 ON)
endif()

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE)

set(ptflow_warnings
    -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wvla -Wundef -Wpointer-arith)
if(PTFLOW_WERROR)
    list(APPEND ptflow_warnings -Werror)
endif()
add_compile_options(
    "$<$<COMPILE_LANGUAGE:C,CXX>:${ptflow_warnings}>"
    "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>")

if(PTFLOW_FUZZ)
    set(PTFLOW_SANITIZE ON)
    set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O1 -gline-tables-only")
    add_compile_options(-fsanitize=fuzzer-no-link)
endif()

if(PTFLOW_SANITIZE)
    set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
    add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${sanitizers}>")
    add_link_options(${sanitizers})
endif()

# ptflow_sources(<variable> <folder>...): the C files directly inside the folders.
function(ptflow_sources variable)
    list(TRANSFORM ARGN APPEND /*.c OUTPUT_VARIABLE patterns)
    file(GLOB sources CONFIGURE_DEPENDS ${patterns})
    set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# ptflow_layer(<name> FOLDERS <folder>... USES <library>...): a static library.
function(ptflow_layer name)
    cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "FOLDERS;USES")
    ptflow_sources(sources ${layer_FOLDERS})
    add_library(${name} STATIC ${sources})
    target_link_libraries(${name} PUBLIC ${layer_USES})
endfunction()

# ptflow_module(<name> <version script> <source>...): <name>.so, which is loaded on demand.
function(ptflow_module name exports)
    add_library(${name} MODULE ${ARGN})
    set_target_properties(${name} PROPERTIES PREFIX "" LINK_DEPENDS ${exports})
    target_link_options(${name} PRIVATE LINKER:--version-script=${exports} LINKER:--as-needed)

    # Some compilers leave the sanitizers' symbols for the executable to supply.
    if(NOT PTFLOW_SANITIZE)
        target_link_options(${name} PRIVATE LINKER:--no-undefined)
    endif()
endfunction()
