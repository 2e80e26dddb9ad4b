# The extension module, hocket._native.
include(find_python.cmake)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_native STABLE_ABI NB_STATIC NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN hocket
                    ${sources})
get_target_property(nanobind_library _native LINK_LIBRARIES)
list(FILTER nanobind_library INCLUDE REGEX "^nanobind")
target_compile_options(${nanobind_library} PRIVATE -w) # It is not written for our warnings.

target_link_libraries(_native PRIVATE hocket::hocket hocket_dlpack)
target_include_directories(_native PRIVATE ${PROJECT_SOURCE_DIR}/src) # For api/bindings.hpp.
target_link_options(_native PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
