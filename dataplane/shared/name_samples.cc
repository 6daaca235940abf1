#include "dataplane/shared/name_samples.h"

#include <bit>
#include <functional>
#include <memory>
#include <utility>

namespace apilb {

NameTag TagOfName(std::string_view server_name) {
  return static_cast<NameTag>(std::hash<std::string_view>()(server_name));
}

bool NameSamples::Wants(NameTag tag, ClientSet client) {
  const uint64_t key = uint64_t{tag} << 8 | std::bit_width(client);
  const uint64_t multiplier = 0x9e3779b97f4a7c15 * (2 * salt_.load(std::memory_order_relaxed) + 1);
  const uint64_t bit = uint64_t{1} << (key * multiplier >> 58);
  return (taken_.load(std::memory_order_relaxed) & bit) == 0 && (taken_.fetch_or(bit) & bit) == 0;
}

void NameSamples::Add(Sample sample) {
  auto* node = new Node{std::move(sample), head_};
  while (!head_.compare_exchange_weak(node->next, node)) {
  }
}

std::vector<NameSamples::Sample> NameSamples::Take() {
  std::vector<Sample> samples;
  for (Node* next = head_.exchange(nullptr); next != nullptr;) {
    const std::unique_ptr<Node> node(next);
    next = node->next;
    samples.push_back(std::move(node->sample));
  }
  ++salt_;
  taken_ = 0;
  return samples;
}

}  // namespace apilb
