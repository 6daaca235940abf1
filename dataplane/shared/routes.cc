#include "dataplane/shared/routes.h"

#include <functional>

namespace apilb {

NameTable::NameTable(std::initializer_list<std::pair<std::string, NameRoute>> routes) {
  for (const auto& [name, route] : routes) Set(name, route);
}

size_t NameTable::IndexOf(std::string_view name) const {
  return std::hash<std::string_view>()(name) % parts_.size();
}

NameTable::Part& NameTable::Unshare(std::string_view name) {
  std::shared_ptr<const Part>& part = parts_[IndexOf(name)];
  const auto own = part ? std::make_shared<Part>(*part) : std::make_shared<Part>();
  part = own;
  return *own;
}

const NameRoute* NameTable::Find(std::string_view name) const {
  const Part* part = parts_[IndexOf(name)].get();
  if (part == nullptr) return nullptr;
  const auto found = part->find(name);
  return found != part->end() ? &found->second : nullptr;
}

void NameTable::Set(const std::string& name, NameRoute route) { Unshare(name)[name] = route; }

void NameTable::Erase(const std::string& name) { Unshare(name).erase(name); }

SharedPool* Routes::Find(std::string_view name, FrontendBits frontend) const {
  if (name.starts_with('.')) return unmatched;
  for (size_t at = 0; at < name.size(); at = name.find('.', at + 1)) {
    const NameRoute* route = by_name.Find(name.substr(at));
    if (route != nullptr && (route->frontends & frontend) != 0) return route->pool;
  }
  return unmatched;
}

}  // namespace apilb
