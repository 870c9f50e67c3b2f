# What `cmake --install` copies. The folders are fixed, since the program finds its files from its
# own place (base/shipped.h).

# A build finds these beside the executable instead. Within the checkout itself, recipes/ is there.
if(NOT IS_DIRECTORY ${PROJECT_BINARY_DIR}/recipes)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/recipes ${PROJECT_BINARY_DIR}/recipes SYMBOLIC)
endif()
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/docs/recipe.schema.json
    ${PROJECT_BINARY_DIR}/recipe.schema.json SYMBOLIC)

install(TARGETS ptflow DESTINATION bin COMPONENT ptflow)

if(TARGET ptflow-video)
    install(TARGETS ptflow-video DESTINATION lib/ptflow COMPONENT ptflow)
endif()
if(TARGET ptflow-cuda)
    install(TARGETS ptflow-cuda DESTINATION lib/ptflow COMPONENT cuda)
endif()

# By name, since users keep their own data sets in recipes/data too.
file(GLOB recipes CONFIGURE_DEPENDS recipes/*.json)
install(FILES ${recipes} DESTINATION share/ptflow/recipes COMPONENT ptflow)
install(DIRECTORY recipes/command recipes/slurm DESTINATION share/ptflow/recipes COMPONENT ptflow
    PATTERN __pycache__ EXCLUDE PATTERN runs EXCLUDE)
install(DIRECTORY recipes/data/debdeps recipes/data/debtags DESTINATION share/ptflow/recipes/data
    COMPONENT ptflow)
install(FILES recipes/data/README.md DESTINATION share/ptflow/recipes/data COMPONENT ptflow)
install(FILES docs/recipe.schema.json DESTINATION share/ptflow COMPONENT ptflow)

install(FILES ${PROJECT_BINARY_DIR}/ptflow.1 DESTINATION share/man/man1 COMPONENT ptflow)
install(FILES scripts/completion.bash DESTINATION share/bash-completion/completions RENAME ptflow
    COMPONENT ptflow)
install(FILES README.md DESTINATION share/doc/ptflow COMPONENT ptflow)
install(DIRECTORY docs DESTINATION share/doc/ptflow COMPONENT ptflow)
