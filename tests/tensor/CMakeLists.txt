find_package(rapidcheck REQUIRED)

hocket_add_test(tensor SOURCES interchange_test.cpp property_test.cpp sparse_test.cpp tensor_test.cpp
                       LIBRARIES rapidcheck)
target_include_directories(tensor_test SYSTEM PRIVATE ${HOCKET_DLPACK_INCLUDE_DIR})
