hocket_add_layer(tensor SOURCES
  broadcast.cpp copy.cpp cuda.cpp dims.cpp dlpack.cpp footprint.cpp geometry.cpp gpu.cpp lists.cpp
  names.cpp overlap.cpp sparse.cpp storage.cpp strided_copy.cpp tensor.cpp views.cpp)
target_link_libraries(hocket_tensor PRIVATE hocket_dlpack)
