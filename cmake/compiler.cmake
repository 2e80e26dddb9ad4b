set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

set(cxx_options -Wall -Wextra -Wshadow -Wnon-virtual-dtor -Wno-missing-field-initializers
                -fno-semantic-interposition)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  list(APPEND cxx_options -Wno-restrict) # False alarms inside std::string (GCC bug 105329).
endif()
if(HOCKET_WARNINGS_AS_ERRORS)
  list(APPEND cxx_options -Werror)
endif()
if(HOCKET_SANITIZE)
  list(APPEND cxx_options -fsanitize=${HOCKET_SANITIZE} -fno-sanitize-recover=all
                          -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${HOCKET_SANITIZE})
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # Instrumented code raises false alarms inside std::optional. ThreadSanitizer ignores fences,
    # but ours only order wake-ups: data is published by release and acquire.
    list(APPEND cxx_options -Wno-maybe-uninitialized -Wno-tsan)
  endif()
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${cxx_options}>")
