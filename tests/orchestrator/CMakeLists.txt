# ptflow with stages that misbehave on request.
add_executable(fake_ptflow fake/fake_ptflow.c)
target_link_libraries(fake_ptflow PRIVATE commands)

add_library(fake_driver MODULE fake/fake_driver.c)

ptflow_tests(USES orchestrator NEEDS fake_ptflow)

add_dependencies(orchestrator_doctor_test fake_driver)
if(TARGET ptflow-cuda-host)
    add_dependencies(orchestrator_doctor_test ptflow-cuda-host)
endif()

add_subdirectory(report)
