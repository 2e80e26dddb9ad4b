# The library links its dependencies privately, so there is nothing else to find.
include(${CMAKE_CURRENT_LIST_DIR}/hocket-targets.cmake)
