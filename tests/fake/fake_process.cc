#include "tests/fake/fake_process.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

namespace apilb {

void Require(bool held, std::string_view rule) {
  if (held) return;
  std::fprintf(stderr, "broken rule: %.*s\n", static_cast<int>(rule.size()), rule.data());
  std::abort();
}

int FakeProcess::Listen(const Address& address) {
  network_.SetReach(address, Reach::kListening);
  return Open({.listener = address});
}

int FakeProcess::Open(Entry entry) {
  int descriptor = 3;
  for (auto it = entries_.begin(); it != entries_.end() && it->first == descriptor; ++it) {
    ++descriptor;
  }
  entries_.emplace(descriptor, std::move(entry));
  return descriptor;
}

FakeProcess::Entry& FakeProcess::at(int descriptor) {
  const auto found = entries_.find(descriptor);
  Require(found != entries_.end() && !found->second.closing, "only open descriptors are used");
  return found->second;
}

void FakeProcess::Close(int descriptor, Ending ending) {
  const Entry entry = entries_.extract(descriptor).mapped();
  if (entry.socket != nullptr) entry.socket->Close(ending);
  if (entry.listener) network_.SetReach(*entry.listener, Reach::kRefused);
}

void FakeProcess::Disown(const Kernel& kernel) {
  for (auto& [descriptor, entry] : entries_) {
    if (entry.user == &kernel) entry.user = nullptr;
  }
}

size_t FakeProcess::open_sockets() const {
  return std::count_if(entries_.begin(), entries_.end(),
                       [](const auto& entry) { return entry.second.socket != nullptr; });
}

size_t FakeProcess::open_pipe_ends() const {
  return std::count_if(entries_.begin(), entries_.end(),
                       [](const auto& entry) { return entry.second.pipe != nullptr; });
}

}  // namespace apilb
