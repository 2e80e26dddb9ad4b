# What the library itself needs. `scripts/setup` installs all of it on Debian and Ubuntu.
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt REQUIRED)
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)
find_path(HOCKET_ASIO_INCLUDE_DIR asio.hpp REQUIRED)
find_path(HOCKET_DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)
find_path(HOCKET_HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)
