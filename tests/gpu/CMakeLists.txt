set(channels shm tcp)
if(HOCKET_HAS_GLOO)
  list(APPEND channels gloo)
endif()
set(sources failures.cpp main.cpp staging.cpp streams.cpp)
if(TARGET hocket_nccl_header)
  list(APPEND channels nccl)
  list(APPEND sources nccl.cpp nccl_double.cpp stuck_cuda.cpp traps.cpp vendor_rules.cpp)
  set(nccl hocket_nccl_header)
endif()
list(JOIN channels , channels)

hocket_add_test(gpu SOURCES ${sources} LIBRARIES hocket_test_jobs ${nccl} SHARDS 12)
target_compile_definitions(gpu_test PRIVATE HOCKET_GPU_CHANNELS="${channels}")

# Runs a suite that CPU tensors pass on CUDA tensors, against the doubles.
function(add_doubled_test name program channels most_ranks)
  list(JOIN ARGN : filter)
  add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/tests/support/side-by-side 8
                                $<TARGET_FILE:${program}> --gtest_brief=1 --gtest_filter=${filter})
  add_dependencies(gpu_test ${program})
  set_property(TEST ${name} PROPERTY TIMEOUT 400)
  set_property(TEST ${name} PROPERTY ENVIRONMENT
    HOCKET_TEST_DEVICE=cuda HOCKET_TEST_DOUBLES=1 HOCKET_TEST_CHANNELS=${channels}
    HOCKET_TEST_MOST_RANKS=${most_ranks})
endfunction()

add_doubled_test(gpu_sparse sparse_test ${channels} 4 *)
add_doubled_test(gpu_groups conformance_test ${channels} 6
                 Groups.* Messages.AnySource* Messages.ABatchBetween*)
if(NOT HOCKET_SANITIZE)
  # Left out: what is about CPU memory, and long cases that would take the same path twice.
  add_doubled_test(gpu_conformance conformance_test ${channels} 3
    -Huge.* Memory.* Guide.* Repeats.* Threads*
    *.SharedMemoryOn* Groups.* *.EverySizeOnOneRank/* *.EverySizeOnTwoRanks/*
    Reductions.*/tcp *.NanWins*/gloo *.IntegersWrap*/gloo *.ARootMay*/tcp *.ARootMay*/gloo)
  set_tests_properties(gpu_conformance PROPERTIES LABELS long)
endif()

add_executable(gpu_timing timing.cpp)
target_link_libraries(gpu_timing PRIVATE hocket_test_jobs ${nccl})
target_compile_options(gpu_timing PRIVATE -O1)

if(TARGET hocket_cli AND NOT HOCKET_SANITIZE)
  add_executable(gpu_user user.cpp)
  target_link_libraries(gpu_user PRIVATE hocket::hocket)
  add_dependencies(gpu_user hocket_cli)
  add_dependencies(core gpu_user)
  add_test(NAME gpu_absent
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/without-gpu $<TARGET_FILE_DIR:gpu_user>)
  set_tests_properties(gpu_absent PROPERTIES TIMEOUT 300)
endif()
