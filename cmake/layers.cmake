# Each folder of the library is an object library, so that vendor headers stay inside it.

# Carries what the layers link against, and the paths that internal headers are included by.
add_library(hocket_private INTERFACE)
target_include_directories(hocket_private INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/transports)
target_link_libraries(hocket_private INTERFACE hocket_fmt Threads::Threads)

# hocket_add_layer(<name> SOURCES <file>... [LIBRARIES <target>...]) makes target hocket_<name>.
function(hocket_add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "SOURCES;LIBRARIES")
  add_library(hocket_${name} OBJECT ${layer_SOURCES})
  target_link_libraries(hocket_${name} PUBLIC ${layer_LIBRARIES} PRIVATE hocket_private)
  set_property(GLOBAL APPEND PROPERTY hocket_layers hocket_${name})
endfunction()

# Joins the layers into the library that users link, and an archive that shows tests the insides.
function(hocket_link_layers)
  get_property(layers GLOBAL PROPERTY hocket_layers)

  add_library(hocket SHARED)
  add_library(hocket::hocket ALIAS hocket)
  target_link_libraries(hocket PRIVATE ${layers} hocket_private)
  target_include_directories(hocket PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_compile_features(hocket PUBLIC cxx_std_20)
  # The loader must refuse a program that was compiled for another release.
  set_target_properties(hocket PROPERTIES VERSION ${PROJECT_VERSION}
                        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  # torch has its own Gloo, fmt and CUDA runtime. Neither copy may stand in for the other.
  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  target_link_options(hocket PRIVATE LINKER:--version-script=${exports})
  set_property(TARGET hocket APPEND PROPERTY LINK_DEPENDS ${exports})
  target_link_options(hocket PRIVATE LINKER:-z,nodelete) # Its exit handler must outlast dlclose.

  add_library(hocket_internals STATIC EXCLUDE_FROM_ALL)
  target_link_libraries(hocket_internals PRIVATE ${layers} PUBLIC hocket_private)
endfunction()
