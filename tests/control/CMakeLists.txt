apilb_test(control apilb_control nlohmann_json::nlohmann_json)
target_include_directories(control_test SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_compile_definitions(control_test PRIVATE SAMPLES_DIR="${CMAKE_CURRENT_SOURCE_DIR}/samples")
