if(HOCKET_HAS_CUDA)
  hocket_add_layer(cuda SOURCES copy_kernel.cu framework_cache.cpp runtime.cpp seal_kernel.cu
                                toolkit_runtime.cpp
                        LIBRARIES CUDA::cudart_static ${CMAKE_DL_LIBS})
  set_target_properties(hocket_cuda PROPERTIES CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden)
else()
  hocket_add_layer(cuda SOURCES framework_cache.cpp no_runtime.cpp runtime.cpp)
endif()
