add_library(apilb_command_line STATIC command_line.cc)
target_link_libraries(apilb_command_line PUBLIC apilb_control absl::strings PRIVATE gflags)

# The program apilb without its main, so that tests can link it.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/(main|command_line)\\.cc$")
add_library(apilb_tools STATIC ${sources})
target_link_libraries(apilb_tools PUBLIC apilb_command_line PRIVATE PkgConfig::libsystemd)

add_executable(apilb main.cc)
target_link_libraries(apilb PRIVATE apilb_tools)

file(GLOB sources CONFIGURE_DEPENDS apilbctl/*.cc)
add_executable(apilbctl ${sources})
target_link_libraries(apilbctl PRIVATE apilb_command_line absl::str_format CURL::libcurl
                                       nlohmann_json::nlohmann_json)
