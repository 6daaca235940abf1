#include "healthcheck/standing/common_names.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "dataplane/base/address.h"
#include "healthcheck/transport/seen_certificate.h"

namespace apilb {

void CommonNames::Add(const std::vector<NameSamples::Sample>& samples, Time now) {
  const auto worth = [](const Name& each) {
    return std::pair(each.count > 1 && each.served_at != kLongAgo, each.count);
  };
  if (now >= halved_at + kHalfLife) {
    halved_at = now;
    std::erase_if(tally, [](const Name& each) { return each.count < 2; });
    for (Name& each : tally) each.count /= 2;
  }
  for (const NameSamples::Sample& sample : samples) {
    if (!IsPlainName(sample.name)) continue;
    auto found = std::ranges::find(tally, sample.name, &Name::name);
    if (found == tally.end()) {
      if (tally.size() >= kTallied) tally.pop_back();
      found = tally.insert(tally.end(), {sample.name, sample.tag});
    }
    ++found->count;
    found->asked_at = now;
    // Among equals the latest comes first, so the name that makes room is the one longest unused.
    std::rotate(tally.begin(), found, found + 1);
    std::ranges::stable_sort(tally, std::greater(), worth);
  }
  for (const NameSamples::Sample& sample : samples) {
    for (Name& each : tally) {
      if (sample.name.empty() && each.tag == sample.tag) each.served_at = now;
    }
  }
}

std::span<const CommonNames::Name> CommonNames::common() const {
  size_t size = 0;
  while (size < std::min(kCommon, tally.size()) && tally[size].count > 1) ++size;
  return {tally.data(), size};
}

std::vector<std::string> CommonNames::hosts() const {
  std::vector<std::string> names;
  for (const Name& each : common()) {
    if (!Address::FromIp(each.name, 0)) names.push_back(each.name);
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace apilb
