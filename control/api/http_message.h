#pragma once

#include <string>
#include <utility>
#include <vector>

namespace apilb {

struct HttpRequest {
  std::string method;
  // These two are still percent-encoded.
  std::string path;
  std::vector<std::pair<std::string, std::string>> query;
  std::string body;
  bool body_too_large = false;  // Then `body` is empty.
};

struct HttpResponse {
  int status = 200;
  std::string body;
  std::string content_type = "application/json";
  std::string allow;  // For a 405.
};

}  // namespace apilb
