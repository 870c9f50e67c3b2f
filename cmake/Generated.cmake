# What the program writes from its tables of commands and options.

# ptflow_print(<variable> <topic> <file>): a command that saves `ptflow help <topic>`, if that works.
function(ptflow_print variable topic file)
    set(draft ${PROJECT_BINARY_DIR}/${topic}.draft)
    set(${variable}
        COMMAND ptflow help ${topic} > ${draft}
        COMMAND ${CMAKE_COMMAND} -E copy ${draft} ${file}
        COMMAND ${CMAKE_COMMAND} -E rm ${draft}
        PARENT_SCOPE)
endfunction()

ptflow_print(print_manual manual ${PROJECT_BINARY_DIR}/ptflow.1)
add_custom_command(TARGET ptflow POST_BUILD ${print_manual} BYPRODUCTS ptflow.1 VERBATIM)

# These two are committed, for those who read the repository. A test fails when either is stale.
ptflow_print(print_reference reference ${PROJECT_SOURCE_DIR}/docs/options.md)
ptflow_print(print_schema schema ${PROJECT_SOURCE_DIR}/docs/recipe.schema.json)
add_custom_target(regenerate ${print_reference} ${print_schema} DEPENDS ptflow VERBATIM)
