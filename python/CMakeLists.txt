# The Python package. pip configures this folder, as pyproject.toml tells it to.
cmake_minimum_required(VERSION 3.22)
project(hocket_python LANGUAGES C CXX)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
if(NOT SKBUILD)
  set(SKBUILD_SCRIPTS_DIR bin)
endif()

option(HOCKET_DOWNLOAD_DEPENDENCIES "Download missing libraries into the build folder" ON)
include(find_python.cmake)
include(obtain_dependencies.cmake)

# pip's NCCL, which comes along with torch, has the header too.
list(APPEND CMAKE_INCLUDE_PATH ${Python_SITEARCH}/nvidia/nccl/include)

# The package's folder is an installation prefix, so that C++ projects can use it.
set(CMAKE_INSTALL_INCLUDEDIR hocket/include)
set(CMAKE_INSTALL_LIBDIR hocket/lib)
set(CMAKE_INSTALL_BINDIR ${SKBUILD_SCRIPTS_DIR})
set(HOCKET_BUILD_CLI ON)
set(HOCKET_INSTALL ON)
add_subdirectory(.. hocket)

# A wheel cannot hold the symbolic links of a versioned library.
set_property(TARGET hocket PROPERTY VERSION)
set_property(TARGET hocket PROPERTY SOVERSION)
# torch has its own Gloo, fmt and CUDA runtime. Neither copy may stand in for the other.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/library_exports.map)
target_link_options(hocket PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined)
set_property(TARGET hocket APPEND PROPERTY LINK_DEPENDS ${exports})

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

include(../cmake/compiler.cmake)
file(GLOB native_sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(_native STABLE_ABI NB_STATIC NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN hocket
                    ${native_sources})
get_target_property(nanobind_library _native LINK_LIBRARIES)
list(FILTER nanobind_library INCLUDE REGEX "^nanobind")
target_compile_options(${nanobind_library} PRIVATE -w) # It is not written for our warnings.

target_link_libraries(_native PRIVATE hocket::hocket)
target_include_directories(_native PRIVATE ../src) # For api/bindings.hpp.
target_link_options(_native PRIVATE
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/module_exports.map)
set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
install(TARGETS _native LIBRARY DESTINATION hocket)

if(HOCKET_BUNDLED_LICENSES)
  install(DIRECTORY ${HOCKET_BUNDLED_LICENSES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
endif()
