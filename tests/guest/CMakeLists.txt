if(NOT TARGET hocket_test_shell OR HOCKET_SANITIZE OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  return()
endif()

hocket_add_test(guest LONG RUNNER ${PROJECT_SOURCE_DIR}/scripts/guest
  SOURCES numa.cpp quotas.cpp
  LIBRARIES hocket_test_jobs hocket_test_shell)
add_dependencies(guest_test hocket_cli)

if(HOCKET_HAS_RDMA)
  target_sources(guest_test PRIVATE verbs.cpp)
  add_dependencies(guest_test hocket_survive hocket_train)

  # add_verbs_sample(<suite> <filter>) runs some of another suite's tests on Soft-RoCE.
  function(add_verbs_sample suite filter)
    add_test(NAME ${suite}_on_verbs
             COMMAND ${PROJECT_SOURCE_DIR}/scripts/guest env FI_PROVIDER=verbs
                     HOCKET_TEST_CHANNELS=rdma HOCKET_TEST_MOST_RANKS=4 HOCKET_TEST_ROUNDS=3
                     HOCKET_TEST_SLACK=30 $<TARGET_FILE:${suite}_test> --gtest_filter=${filter})
    set_tests_properties(${suite}_on_verbs PROPERTIES LABELS long TIMEOUT 900 RUN_SERIAL ON)
    add_dependencies(guest_test ${suite}_test)
  endfunction()
  add_verbs_sample(transports Transports.*/rdma)
  add_verbs_sample(conformance
    *.ListsEven*:*.MatchedByTag*:*.ASenderFarAhead*:*.WorkProgresses*)
  add_verbs_sample(faults
    Deaths.InALoop*:Mismatches.LargeCount*:Shrink.AgainAndAgain*)
  add_verbs_sample(rdma Rdma.*-*Refused*:*Providers*)
endif()
