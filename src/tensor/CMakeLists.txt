hocket_add_layer(tensor SOURCES
  copy.cpp dlpack.cpp geometry.cpp lists.cpp names.cpp overlap.cpp storage.cpp strided_copy.cpp
  tensor.cpp views.cpp)
target_include_directories(hocket_tensor SYSTEM PRIVATE ${HOCKET_DLPACK_INCLUDE_DIR})
