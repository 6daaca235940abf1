# What find_package(apilb) reads. The libraries are static, so their users link what they link.
include(${CMAKE_CURRENT_LIST_DIR}/dependencies.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/apilb-targets.cmake)
