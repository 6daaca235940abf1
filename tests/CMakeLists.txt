find_package(GTest REQUIRED)
include(GoogleTest)

# Makes the program <name>_test from the sources under the current folder, linked to the other
# arguments.
function(apilb_test name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE GTest::gmock GTest::gtest_main ${ARGN})
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT 300)
endfunction()

file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list IN LISTS lists)
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
