hocket_add_test(conformance
  SOURCES arguments.cpp async.cpp bad_input.cpp collectives.cpp compile_time.cpp crew.cpp
          functions.cpp groups.cpp guide.cpp hosts.cpp memory.cpp messages.cpp probes.cpp
          reductions.cpp reference.cpp repeats.cpp resized.cpp scans.cpp shapes.cpp types.cpp
  LIBRARIES hocket_test_jobs
  FILTER -Huge.*
  SHARDS 4)
hocket_add_striped_and_encrypted_test(conformance 4)
hocket_add_fabric_test(conformance 4)
# ASan's usual quarantine would make every buffer fresh memory, and page faults are slow.
set_tests_properties(conformance PROPERTIES ENVIRONMENT ASAN_OPTIONS=quarantine_size_mb=4)

# Needs 9 GiB of memory. `ctest -LE huge` leaves it out.
add_test(NAME conformance_huge COMMAND conformance_test --gtest_brief=1 --gtest_filter=Huge.*)
set_tests_properties(conformance_huge PROPERTIES LABELS "huge;long" TIMEOUT 900 RUN_SERIAL ON)

add_library(refused_types OBJECT refused_types.cpp)
target_link_libraries(refused_types PRIVATE hocket::hocket)
add_dependencies(core refused_types)
set(mistake 0)
foreach(sentence "can only send a Tensor" "can only reduce numbers" "a part for each rank"
                 "resized takes a variable" "can only reduce numbers" "own bytes" "needs a root"
                 "needs a root")
  math(EXPR mistake "${mistake} + 1")
  add_test(NAME refused_type_${mistake}
           COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -I${PROJECT_SOURCE_DIR}/include
                   -DMISTAKE=${mistake} ${CMAKE_CURRENT_SOURCE_DIR}/refused_types.cpp)
  set_tests_properties(refused_type_${mistake} PROPERTIES
                       PASS_REGULAR_EXPRESSION "error: static assert[^\n]*${sentence}")
endforeach()

# The guide's C++ blocks: one whole program, and snippets that are given a `world`.
set(guide ${PROJECT_SOURCE_DIR}/docs/guide.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${guide})
file(READ ${guide} rest)
set(snippets "")
while(rest MATCHES "```cpp\n([^`]*)```(.*)")
  set(block "${CMAKE_MATCH_1}")
  set(rest "${CMAKE_MATCH_2}")
  if(block MATCHES "int main(.*)")
    set(program "int guide_program${CMAKE_MATCH_1}")
  else()
    string(APPEND snippets "[](hocket::Communicator& world) {\n${block}},\n")
  endif()
endwhile()
file(CONFIGURE OUTPUT guide_program.inc CONTENT "@program@" @ONLY)
file(CONFIGURE OUTPUT guide_snippets.inc CONTENT "@snippets@" @ONLY)
target_include_directories(conformance_test PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
