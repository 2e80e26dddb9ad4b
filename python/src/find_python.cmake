# Finds Python's headers, and the nanobind that is installed for that Python.
if(SKBUILD)
  set(stable_abi ${SKBUILD_SABI_COMPONENT})
elseif(CMAKE_VERSION VERSION_GREATER_EQUAL 3.26)
  set(stable_abi Development.SABIModule)
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter
             OPTIONAL_COMPONENTS Development.Module ${stable_abi})
if(NOT TARGET Python::Module)
  message(FATAL_ERROR "hocket needs the headers of ${Python_EXECUTABLE}. Install python3-dev "
                      "(Debian, Ubuntu) or python3-devel (Fedora, RHEL).")
endif()

execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
# The folder may be gone by the next build, since pip's isolated environments are temporary.
unset(nanobind_DIR CACHE)
find_package(nanobind 3.1 CONFIG QUIET HINTS ${nanobind_folder})
# With --no-build-isolation, pip leaves the build's requirements to the user.
if(NOT nanobind_FOUND AND HOCKET_DOWNLOAD_DEPENDENCIES)
  set(own_nanobind ${PROJECT_BINARY_DIR}/downloads/nanobind)
  execute_process(COMMAND ${Python_EXECUTABLE} -m pip install --require-hashes --target ${own_nanobind}
                          --requirement ${CMAKE_CURRENT_LIST_DIR}/nanobind.txt)
  find_package(nanobind 3.1 CONFIG QUIET HINTS ${own_nanobind})
endif()
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "hocket needs nanobind 3.1 or a later 3.x:\n"
                      "  ${Python_EXECUTABLE} -m pip install \"nanobind>=3.1,<4\"")
endif()
