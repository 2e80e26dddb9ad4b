# An outside project, as a user would write it.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

if(HOCKET_URL)
  include(FetchContent)
  FetchContent_Declare(hocket GIT_REPOSITORY ${HOCKET_URL} GIT_TAG main)
  FetchContent_MakeAvailable(hocket)
else()
  find_package(hocket 0.1 REQUIRED)
endif()

add_executable(consumer ../../../examples/hello.cpp)
target_link_libraries(consumer PRIVATE hocket::hocket)
