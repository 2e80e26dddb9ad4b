option(HOCKET_WITH_NCCL "Build the NCCL channel, if CUDA and nccl.h are found" ON)

if(HOCKET_WITH_NCCL AND HOCKET_HAS_CUDA)
  find_path(HOCKET_NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ENV NCCL_ROOT
            PATH_SUFFIXES include)
endif()

if(HOCKET_WITH_NCCL AND HOCKET_HAS_CUDA AND HOCKET_NCCL_INCLUDE_DIR)
  # Only the header: the library is loaded at run time.
  add_library(hocket_nccl_header INTERFACE)
  target_include_directories(hocket_nccl_header SYSTEM INTERFACE
    ${HOCKET_NCCL_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_definitions(hocket_nccl_header INTERFACE HOCKET_HAS_NCCL)
  hocket_add_layer(nccl SOURCES api.cpp launcher.cpp nccl.cpp settings.cpp
                        LIBRARIES ${CMAKE_DL_LIBS})
  target_link_libraries(hocket_nccl PRIVATE hocket_nccl_header)
  message(STATUS "hocket: the NCCL channel is ON")
else()
  hocket_add_layer(nccl SOURCES without_nccl.cpp)
  message(STATUS "hocket: the NCCL channel is OFF")
endif()
