# Sets torch_version and makes the target installed_torch, for the torch that Python would import.
# torch's own CMake package is of no use here: in a CUDA build it insists on the CUDA toolkit.

execute_process(
  COMMAND ${Python_EXECUTABLE} -c [[
import importlib.util, runpy, sys
folder = importlib.util.find_spec("torch").submodule_search_locations[0]
print(folder, runpy.run_path(f"{folder}/version.py")["__version__"], sys.base_prefix, sep=";")]]
  OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed ERROR_QUIET)
set(advice "Run:\n  pip install \"torch>=2.11\" scikit-build-core\n"
           "and then install hocket with:\n  pip install --no-build-isolation SOURCE\n"
           "where SOURCE is the folder or git URL that you gave just now.")
if(failed)
  message(FATAL_ERROR "hocket is built against the installed torch, and this build sees none. "
                      ${advice})
endif()
list(POP_FRONT answer torch_folder torch_version python_prefix)
if(torch_version VERSION_LESS 2.11)
  message(FATAL_ERROR "hocket needs torch 2.11 or later, and found ${torch_version}. " ${advice})
endif()
message(STATUS "hocket: building against torch ${torch_version} in ${torch_folder}")

# conda keeps some of these in the environment's own include and lib. Nothing is cached, because a
# build folder outlives an upgrade of torch.
add_library(installed_torch INTERFACE IMPORTED)
foreach(header IN ITEMS torch/csrc/distributed/c10d/Backend.hpp pybind11/pybind11.h)
  unset(folder)
  find_path(folder ${header} PATHS ${torch_folder}/include ${python_prefix}/include
            NO_DEFAULT_PATH NO_CACHE REQUIRED)
  target_include_directories(installed_torch INTERFACE ${folder})
endforeach()
foreach(name IN ITEMS c10 torch_cpu torch_python)
  unset(library)
  find_library(library ${name} PATHS ${torch_folder}/lib ${python_prefix}/lib
               NO_DEFAULT_PATH NO_CACHE REQUIRED)
  target_link_libraries(installed_torch INTERFACE ${library})
endforeach()
