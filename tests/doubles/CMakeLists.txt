add_library(hocket_doubles STATIC fake_cuda.cpp fake_memory.cpp fake_streams.cpp gate.cpp
            rank_gpu.cpp)
target_link_libraries(hocket_doubles PUBLIC hocket_test_support ${CMAKE_DL_LIBS})
if(TARGET hocket_nccl_header)
  target_sources(hocket_doubles PRIVATE fake_fabric.cpp fake_kernel.cpp fake_nccl.cpp)
  target_link_libraries(hocket_doubles PRIVATE hocket_nccl_header)
endif()
