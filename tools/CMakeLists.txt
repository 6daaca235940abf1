file(GLOB sources CONFIGURE_DEPENDS cli/*.cc)
add_library(apilb_cli STATIC ${sources})
target_link_libraries(apilb_cli PUBLIC apilb_control absl::strings PRIVATE gflags)

file(GLOB sources CONFIGURE_DEPENDS apilb/*.cc)
add_executable(apilb ${sources})
target_link_libraries(apilb PRIVATE apilb_cli PkgConfig::libsystemd)

file(GLOB sources CONFIGURE_DEPENDS apilbctl/*.cc)
add_executable(apilbctl ${sources})
target_link_libraries(apilbctl PRIVATE apilb_cli absl::str_format CURL::libcurl
                                       nlohmann_json::nlohmann_json)
