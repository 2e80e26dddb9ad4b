add_library(hocket_doubles STATIC fake_cuda.cpp fake_memory.cpp fake_streams.cpp gate.cpp
            rank_gpu.cpp)
target_link_libraries(hocket_doubles PUBLIC hocket_test_support ${CMAKE_DL_LIBS})
if(TARGET hocket_nccl_header)
  target_sources(hocket_doubles PRIVATE fake_fabric.cpp fake_kernel.cpp fake_nccl.cpp)
  target_link_libraries(hocket_doubles PRIVATE hocket_nccl_header)
endif()

if(TARGET hocket_nccl_header AND NOT HOCKET_SANITIZE)
  add_library(doubles_for_python MODULE for_python.cpp)
  target_link_libraries(doubles_for_python PRIVATE hocket_doubles hocket_nccl_header)
  target_link_libraries(doubles_for_python PRIVATE hocket_dlpack)
endif()
