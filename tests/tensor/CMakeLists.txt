find_package(rapidcheck REQUIRED)

hocket_add_test(tensor SOURCES interchange_test.cpp property_test.cpp sparse_test.cpp tensor_test.cpp
                       LIBRARIES rapidcheck)
target_link_libraries(tensor_test PRIVATE hocket_dlpack)
