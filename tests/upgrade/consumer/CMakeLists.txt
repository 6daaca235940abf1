# A project of its own, which test_library.py builds against an installed apilb.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

find_package(apilb 0.1 REQUIRED)
add_executable(consumer consumer.cc)
target_link_libraries(consumer PRIVATE apilb::Server)
