if(HOCKET_HAS_RDMA)
  # Only the headers: the site's library is loaded at run time.
  hocket_add_layer(rdma
    SOURCES adapters.cpp endpoint.cpp fabric.cpp libfabric.cpp pins.cpp rdma_link.cpp
            rdma_receiver.cpp rdma_sender.cpp rdma_transport.cpp
    LIBRARIES ${CMAKE_DL_LIBS})
  target_include_directories(hocket_rdma SYSTEM PUBLIC ${HOCKET_LIBFABRIC_INCLUDE_DIR})
else()
  hocket_add_layer(rdma SOURCES without_rdma.cpp)
endif()
