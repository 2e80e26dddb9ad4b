# Sets HOCKET_HAS_CUDA, and enables the language if so.
option(HOCKET_WITH_CUDA "Support CUDA tensors, if the CUDA toolkit 11.8 or later is found" ON)

set(HOCKET_HAS_CUDA OFF)
if(HOCKET_WITH_CUDA)
  find_package(CUDAToolkit 11.8 QUIET)
  if(CUDAToolkit_FOUND)
    include(CheckLanguage)
    check_language(CUDA) # An nvcc that rejects this host compiler counts as missing.
    if(CMAKE_CUDA_COMPILER)
      if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
        set(CMAKE_CUDA_ARCHITECTURES 80-real 90) # With PTX for 90, which later GPUs compile.
      endif()
      enable_language(CUDA)
      set(HOCKET_HAS_CUDA ON)
    endif()
  endif()
endif()
message(STATUS "hocket: CUDA tensors are ${HOCKET_HAS_CUDA}")
