hocket_add_layer(base
  SOURCES clock.cpp descriptor.cpp errors.cpp exit.cpp futex_event.cpp processors.cpp text.cpp
          thread.cpp warn.cpp)
# The simulator links its own in their place, so each must be an object by itself.
set_source_files_properties(thread.cpp warn.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
