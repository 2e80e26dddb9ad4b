# Builds for glibc 2.28 with what scripts/wheel has put in the folder HOCKET_TOOLCHAIN.
set(toolchain $ENV{HOCKET_TOOLCHAIN})
set(tool ${toolchain}/conda/bin/x86_64-conda-linux-gnu)

set(CMAKE_C_COMPILER ${tool}-gcc)
set(CMAKE_CXX_COMPILER ${tool}-g++)
set(CMAKE_CUDA_COMPILER ${toolchain}/conda/bin/nvcc)
set(CMAKE_CUDA_HOST_COMPILER ${tool}-g++)
set(CUDAToolkit_ROOT ${toolchain}/conda/targets/x86_64-linux)

# The host's headers and libraries are for a newer glibc.
list(PREPEND CMAKE_PREFIX_PATH ${toolchain}/libraries ${toolchain}/conda)
set(CMAKE_IGNORE_PATH /usr/include /usr/local/include)

set(HOCKET_MPICH_INCLUDE_DIR ${toolchain}/libraries/include/mpich CACHE PATH "")

set(CMAKE_CXX_FLAGS_INIT "-ffunction-sections -fdata-sections")
foreach(kind EXE SHARED MODULE)
  # With the new tags, LD_LIBRARY_PATH can choose another NCCL than pip's.
  set(CMAKE_${kind}_LINKER_FLAGS_INIT
      "-L${toolchain}/libstdc++ -Wl,--gc-sections,--enable-new-dtags")
endforeach()
