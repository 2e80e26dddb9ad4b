option(HOCKET_WITH_RDMA "Build the RDMA channel, if libfabric's headers are found" ON)

if(HOCKET_WITH_RDMA)
  find_path(HOCKET_LIBFABRIC_INCLUDE_DIR rdma/fabric.h)
endif()

if(HOCKET_WITH_RDMA AND HOCKET_LIBFABRIC_INCLUDE_DIR)
  # Only the headers: the site's library is loaded at run time.
  hocket_add_layer(rdma
    SOURCES adapters.cpp endpoint.cpp fabric.cpp libfabric.cpp pins.cpp rdma_link.cpp
            rdma_receiver.cpp rdma_sender.cpp rdma_transport.cpp
    LIBRARIES ${CMAKE_DL_LIBS})
  target_include_directories(hocket_rdma SYSTEM PUBLIC ${HOCKET_LIBFABRIC_INCLUDE_DIR})
  message(STATUS "hocket: the RDMA channel is ON")
else()
  hocket_add_layer(rdma SOURCES without_rdma.cpp)
  message(STATUS "hocket: the RDMA channel is OFF")
endif()
