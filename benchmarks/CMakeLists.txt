# The programs of benchmarks/race, which builds those it needs. None is in the default build.
set(HOCKET_RACE_MPIS "" CACHE STRING "Further MPI installations to race, as a list of name=prefix")
set(HOCKET_RACE_ONECCL "" CACHE PATH "Where oneCCL is installed, with Intel MPI")
set(HOCKET_RACE_DEEPSPEED "" CACHE PATH "Where DeepSpeed's Python package is installed")
set(HOCKET_RACE_ARCH native CACHE STRING "The processor that Gloo's contender is compiled for")

# Without -fno-builtin the loop that rewrites inputs would become memcpy, whose speed is erratic.
add_library(race_loop OBJECT EXCLUDE_FROM_ALL contenders/loop.cpp)
target_compile_options(race_loop PRIVATE -O3 -fno-builtin)

add_library(race_flow_cap MODULE EXCLUDE_FROM_ALL contenders/flow_cap.cpp)
add_executable(race_delay_line EXCLUDE_FROM_ALL contenders/delay_line.cpp)

function(add_contender name source)
  add_executable(race_${name} EXCLUDE_FROM_ALL contenders/${source})
  target_link_libraries(race_${name} PRIVATE race_loop ${ARGN})
endfunction()

add_contender(hocket with_hocket.cpp hocket::hocket)

find_library(HOCKET_RACE_GLOO gloo)
if(HOCKET_RACE_GLOO)
  add_contender(gloo with_gloo.cpp ${HOCKET_RACE_GLOO} Threads::Threads)
  # Gloo's reduction is a template, so its speed is the caller's to choose.
  target_compile_options(race_gloo PRIVATE -O3 -march=${HOCKET_RACE_ARCH})
endif()

foreach(name IN ITEMS ompi mpich)
  pkg_check_modules(race_${name} QUIET IMPORTED_TARGET ${name})
  if(race_${name}_FOUND)
    add_contender(${name} with_mpi.cpp PkgConfig::race_${name})
  endif()
endforeach()

foreach(entry IN LISTS HOCKET_RACE_MPIS)
  if(entry MATCHES "^([^=]+)=(.+)$")
    set(name ${CMAKE_MATCH_1})
    set(prefix ${CMAKE_MATCH_2})
    add_contender(${name} with_mpi.cpp mpi)
    target_include_directories(race_${name} SYSTEM PRIVATE ${prefix}/include)
    target_link_directories(race_${name} PRIVATE ${prefix}/lib)
    target_link_options(race_${name} PRIVATE LINKER:--allow-shlib-undefined)
  endif()
endforeach()

if(HOCKET_RACE_ONECCL)
  add_contender(oneccl with_oneccl.cpp ccl mpi)
  target_include_directories(race_oneccl SYSTEM PRIVATE ${HOCKET_RACE_ONECCL}/include)
  target_link_directories(race_oneccl PRIVATE ${HOCKET_RACE_ONECCL}/lib)
  target_link_options(race_oneccl PRIVATE LINKER:--allow-shlib-undefined)
endif()

if(HOCKET_RACE_DEEPSPEED)
  foreach(header IN ITEMS torch/extension.h ATen/ATen.h)
    file(CONFIGURE OUTPUT bare_torch/${header} CONTENT "#include \"bare_torch.hpp\"\n")
  endforeach()
  add_library(race_deepspeed_kernel OBJECT EXCLUDE_FROM_ALL
              ${HOCKET_RACE_DEEPSPEED}/deepspeed/ops/csrc/cpu/comm/shm.cpp)
  target_include_directories(race_deepspeed_kernel PRIVATE contenders
                             ${CMAKE_CURRENT_BINARY_DIR}/bare_torch)
  # With one core for each rank, its OpenMP would only cost it time.
  target_compile_options(race_deepspeed_kernel PRIVATE -w -march=${HOCKET_RACE_ARCH})
  add_contender(deepspeed with_deepspeed.cpp race_deepspeed_kernel)
endif()
