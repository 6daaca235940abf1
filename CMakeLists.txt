cmake_minimum_required(VERSION 3.25)
project(apilb VERSION 0.3.0 LANGUAGES CXX
        DESCRIPTION "TCP load balancer for Kubernetes API servers")

option(APILB_TESTS "Build the tests" OFF)
option(APILB_BENCH "Build the benchmarks and the load generator" OFF)
option(APILB_WERROR "Treat compiler warnings as errors" OFF)
option(APILB_STATIC "Link the programs statically; set by tools/release" OFF)
set(APILB_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# Compiling a target as one file is several times quicker, and lets calls between files be inlined.
if(CMAKE_BUILD_TYPE STREQUAL "Release")
  option(CMAKE_UNITY_BUILD "Compile each target as one file" ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers
                    -fno-semantic-interposition)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports overlapping copies in plain std::string assignments.
  add_compile_options(-Wno-restrict)
endif()
if(APILB_WERROR)
  add_compile_options(-Werror)
endif()
if(APILB_SANITIZE)
  # The vptr check opens a pipe, and so reports false faults in tests that use up the descriptors.
  add_compile_options(-fsanitize=${APILB_SANITIZE} -fno-sanitize=vptr -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${APILB_SANITIZE})
endif()

if(APILB_STATIC)
  include(cmake/static-dependencies.cmake)
else()
  include(cmake/dependencies.cmake)
endif()

# Makes the static library apilb_<name> from the sources under the current folder.
function(apilb_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  add_library(apilb_${name} STATIC ${sources})
  target_include_directories(apilb_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_compile_features(apilb_${name} PUBLIC cxx_std_20)
endfunction()

add_subdirectory(dataplane)
add_subdirectory(healthcheck)
add_subdirectory(control)
add_subdirectory(tools)
include(cmake/install.cmake)
if(APILB_BENCH)
  add_subdirectory(bench)
endif()
if(APILB_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
