# scripts/fuzz builds these with Clang. This target shows them to clang-tidy and to editors.
add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL targets.cpp)
target_link_libraries(fuzz_targets PRIVATE hocket_private)
