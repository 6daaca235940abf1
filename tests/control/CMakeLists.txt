apilb_test(control apilb_control nlohmann_json::nlohmann_json)
