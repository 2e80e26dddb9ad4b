# The Python package. pip configures this folder, as pyproject.toml tells it to.
cmake_minimum_required(VERSION 3.22)
project(hocket_python LANGUAGES C CXX)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
include(find_torch.cmake)

# pip brings NCCL along with torch, header included.
cmake_path(GET torch_folder PARENT_PATH site_packages)
list(APPEND CMAKE_INCLUDE_PATH ${site_packages}/nvidia/nccl/include)

set(HOCKET_BUILD_CLI ON)
add_subdirectory(.. hocket EXCLUDE_FROM_ALL)
set_target_properties(hocket_cli PROPERTIES EXCLUDE_FROM_ALL OFF)
# A wheel cannot hold the symbolic links of a versioned library.
set_property(TARGET hocket PROPERTY VERSION)
set_property(TARGET hocket PROPERTY SOVERSION)
# In a conda environment, libraries such as fmt are found where the loader does not look.
set_target_properties(hocket hocket_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
set_property(TARGET hocket APPEND PROPERTY INSTALL_RPATH "$ORIGIN/../nvidia/nccl/lib")

include(../cmake/compiler.cmake)
Python_add_library(_native MODULE WITH_SOABI
  src/backend.cpp src/collectives.cpp src/errors.cpp src/group.cpp src/interpreter.cpp
  src/messages.cpp src/module.cpp src/reduction.cpp src/tensors.cpp src/work.cpp)
target_link_libraries(_native PRIVATE hocket::hocket installed_torch)
# torch's headers take far longer to compile than these files, so they are read only once.
set_target_properties(_native PROPERTIES
  UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 INSTALL_RPATH "$ORIGIN")

file(CONFIGURE OUTPUT torch_version.txt CONTENT "${torch_version}")

install(TARGETS _native hocket LIBRARY DESTINATION hocket)
install(FILES ${PROJECT_BINARY_DIR}/torch_version.txt DESTINATION hocket)
install(TARGETS hocket_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
