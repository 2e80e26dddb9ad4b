cmake_minimum_required(VERSION 3.22)
project(hocket VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Collectives for multi-process training jobs")

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  option(BUILD_TESTING "Build the tests" ON)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endif()
option(HOCKET_BUILD_CLI "Build the hocket program" ${PROJECT_IS_TOP_LEVEL})
option(HOCKET_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(HOCKET_INSTALL "Make install rules" ${PROJECT_IS_TOP_LEVEL})
option(HOCKET_WARNINGS_AS_ERRORS "Treat compiler warnings as errors" OFF)
set(HOCKET_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/compiler.cmake)
include(cmake/cuda.cmake)
include(cmake/dependencies.cmake)
include(cmake/layers.cmake)

# From the ground up: a layer includes only those listed before it.
add_subdirectory(src/base)

add_subdirectory(src/kernels)
add_subdirectory(src/cuda)
add_subdirectory(src/tensor)

add_subdirectory(src/net)
add_subdirectory(src/rendezvous)

add_subdirectory(src/call)
add_subdirectory(src/algorithms)
add_subdirectory(src/mesh)
add_subdirectory(src/failure)
add_subdirectory(src/engine)

add_subdirectory(transports/native)
if(HOCKET_HAS_GLOO)
  add_subdirectory(transports/gloo)
endif()
add_subdirectory(transports/gpu)

add_subdirectory(src/api)

hocket_link_layers()

if(HOCKET_BUILD_CLI)
  add_subdirectory(src/cli)
endif()
if(HOCKET_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(benchmarks)
endif()
if(HOCKET_INSTALL)
  include(cmake/install.cmake)
endif()

if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
