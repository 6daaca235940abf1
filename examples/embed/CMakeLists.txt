# A project of its own: install apilb, then
#   cmake -S examples/embed -B /tmp/embed -DCMAKE_PREFIX_PATH=PREFIX && cmake --build /tmp/embed
cmake_minimum_required(VERSION 3.25)
project(embed LANGUAGES CXX)

find_package(apilb 0.3 REQUIRED)
add_executable(embed embed.cc)
target_link_libraries(embed PRIVATE apilb::Server)
