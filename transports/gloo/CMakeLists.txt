hocket_add_layer(gloo
  SOURCES gloo_channel.cpp gloo_collectives.cpp gloo_context.cpp gloo_parts.cpp gloo_worker.cpp
  LIBRARIES gloo)
target_compile_definitions(hocket_private INTERFACE HOCKET_HAS_GLOO)
