# The libraries that are used if they are installed.
find_package(PkgConfig QUIET)

option(HOCKET_WITH_GLOO "Build the Gloo channel, if Gloo is found" ON)
set(HOCKET_HAS_GLOO OFF)
if(HOCKET_WITH_GLOO)
  # Debian's is no use to a compiler with a system of its own, such as conda's.
  if(NOT /usr/include IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
    list(APPEND CMAKE_IGNORE_PATH /usr/share/cmake/Gloo)
  endif()
  find_package(Gloo CONFIG QUIET)
  if(TARGET gloo)
    set(HOCKET_HAS_GLOO ON)
  endif()
endif()
message(STATUS "hocket: the Gloo channel is ${HOCKET_HAS_GLOO}")
