# An outside project that has nothing of hocket but the installed wheel.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

find_package(hocket 0.1 REQUIRED)
add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE hocket::hocket)
