# The Python package. pip configures this folder, as pyproject.toml tells it to.
cmake_minimum_required(VERSION 3.22)
project(hocket_python LANGUAGES C CXX)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
if(NOT SKBUILD)
  set(SKBUILD_SCRIPTS_DIR bin)
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
# pip's NCCL, which comes along with torch, has the header too.
list(APPEND CMAKE_INCLUDE_PATH ${Python_SITEARCH}/nvidia/nccl/include)

# The package's folder is an installation prefix, so that C++ projects can use it.
set(CMAKE_INSTALL_INCLUDEDIR hocket/include)
set(CMAKE_INSTALL_LIBDIR hocket/lib)
set(CMAKE_INSTALL_BINDIR ${SKBUILD_SCRIPTS_DIR})
set(HOCKET_BUILD_CLI ON)
set(HOCKET_BUILD_PYTHON ON)
set(HOCKET_INSTALL ON)
add_subdirectory(.. hocket)

# A wheel cannot hold the symbolic links of a versioned library, so the version goes in the name.
get_target_property(release hocket SOVERSION)
set_property(TARGET hocket PROPERTY OUTPUT_NAME hocket-${release})
set_property(TARGET hocket PROPERTY VERSION)
set_property(TARGET hocket PROPERTY SOVERSION)
target_link_options(hocket PRIVATE LINKER:--no-undefined)

# Both look for pip's NCCL. The program cannot know which Python it will be installed beside.
set_property(TARGET hocket APPEND PROPERTY INSTALL_RPATH "$ORIGIN/../../nvidia/nccl/lib")
foreach(minor RANGE 10 19)
  set_property(TARGET hocket_cli APPEND PROPERTY INSTALL_RPATH
               "$ORIGIN/../lib/python3.${minor}/site-packages/nvidia/nccl/lib")
endforeach()
if(NOT HOCKET_STATIC_DEPENDENCIES)
  # In a conda environment, libraries such as fmt are found where the loader does not look.
  set_target_properties(hocket hocket_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()

set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
# The module is what loads libstdc++. A RUNPATH would turn off the RPATH by which conda's Python
# finds its own, and later imports would be left with the system's older one.
target_link_options(_native PRIVATE LINKER:--disable-new-dtags)
install(TARGETS _native LIBRARY DESTINATION hocket)

if(HOCKET_BUNDLED_LICENSES)
  install(DIRECTORY ${HOCKET_BUNDLED_LICENSES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
endif()
