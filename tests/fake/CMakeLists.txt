apilb_library(fake)
target_link_libraries(apilb_fake PUBLIC apilb_dataplane)
