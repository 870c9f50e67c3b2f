# What `cmake --install` copies. The folders are fixed, since the program finds its files from its
# own place (base/shipped.h).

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

install(FILES README.md DESTINATION share/doc/ptflow COMPONENT ptflow)
install(DIRECTORY docs DESTINATION share/doc/ptflow COMPONENT ptflow)
