hocket_add_layer(kernels SOURCES adaptive_copy.cpp copy.cpp crew.cpp identity.cpp reduce.cpp)
target_link_libraries(hocket_kernels PRIVATE hocket_highway)
# The slowest file to compile keeps its own name, so that ccache knows it in every build folder.
set_target_properties(hocket_kernels PROPERTIES UNITY_BUILD OFF)
# A fused multiply-add rounds once instead of twice, so results would depend on the processor.
target_compile_options(hocket_kernels PRIVATE -ffp-contract=off -fno-fast-math)
if(HOCKET_SANITIZE)
  target_compile_definitions(hocket_kernels PRIVATE HOCKET_IS_SANITIZED)
endif()
