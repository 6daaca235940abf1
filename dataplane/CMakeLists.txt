apilb_library(dataplane)
target_link_libraries(apilb_dataplane
  PUBLIC absl::status absl::statusor absl::strings Threads::Threads
  PRIVATE PkgConfig::liburing)
