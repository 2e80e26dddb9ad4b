foreach(name IN ITEMS hello sample_sort)
  add_executable(hocket_${name} ${name}.cpp)
  target_link_libraries(hocket_${name} PRIVATE hocket::hocket)
endforeach()

find_package(Eigen3 REQUIRED NO_MODULE)
find_package(ZLIB REQUIRED)

add_library(hocket_fashion_mnist STATIC
  fashion_mnist/dataset.cpp fashion_mnist/network.cpp fashion_mnist/settings.cpp
  fashion_mnist/training.cpp)
target_link_libraries(hocket_fashion_mnist PUBLIC hocket::hocket PRIVATE Eigen3::Eigen ZLIB::ZLIB)

foreach(name IN ITEMS train survive)
  add_executable(hocket_${name} fashion_mnist/${name}.cpp)
  target_link_libraries(hocket_${name} PRIVATE hocket_fashion_mnist)
endforeach()

find_package(PkgConfig QUIET)
if(PkgConfig_FOUND)
  pkg_check_modules(examples_mpich QUIET IMPORTED_TARGET mpich)
endif()
if(examples_mpich_FOUND)
  add_executable(hocket_heat mpi/heat.c)
  target_link_libraries(hocket_heat PRIVATE PkgConfig::examples_mpich m)
endif()
