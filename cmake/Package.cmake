# Debian packages, from `cpack` in the build's folder: ptflow, and ptflow-cuda if that was built.

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "ptflow's maintainers" CACHE STRING "The packages' Maintainer field")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "workflow orchestrator and training engine")
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

# Left to itself, CPack takes a lone component for none, and ignores what is set for it below.
set(CPACK_COMPONENTS_ALL ptflow)
if(TARGET ptflow-cuda)
    list(APPEND CPACK_COMPONENTS_ALL cuda)
endif()

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)

set(CPACK_DEBIAN_PTFLOW_PACKAGE_NAME ptflow)
set(CPACK_DEBIAN_PTFLOW_DESCRIPTION
"ptflow takes raw files to a trained, evaluated model with one command. A JSON
recipe names the stages. Finished stages are cached, and training resumes on
any number of ranks.")

# dpkg-shlibdeps finds what is linked. It cannot see libcurl, which is loaded on demand, nor
# openmpi-bin, which has the settings that choose among Open MPI's plug-ins.
set(CPACK_DEBIAN_PTFLOW_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PTFLOW_PACKAGE_DEPENDS "ca-certificates, libcurl4, openmpi-bin")
set(CPACK_DEBIAN_PTFLOW_PACKAGE_SUGGESTS "bash-completion, ptflow-cuda, slurm-client")

# NVIDIA's libraries often come from elsewhere than a package, so none is demanded.
set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "ptflow (= ${PROJECT_VERSION}), libstdc++6")
set(CPACK_DEBIAN_CUDA_DESCRIPTION
"This module lets ptflow use GPUs. It needs NVIDIA's driver, and cuBLAS and
NCCL for CUDA ${CUDAToolkit_VERSION_MAJOR}. 'ptflow doctor' says which are missing.")

include(CPack)
