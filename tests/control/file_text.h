#pragma once

#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

namespace apilb {

inline std::string FileText(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace apilb
