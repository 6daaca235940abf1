#include "dataplane/backend_set.h"

#include <thread>
#include <utility>

#include "dataplane/invariant.h"

namespace apilb {

PublishedSet::PublishedSet(int readers)
    : owned_(std::make_unique<BackendSet>()), current_(owned_.get()), readers_(readers) {}

void PublishedSet::Publish(BackendSet set) {
  APILB_INVARIANT(set.members.size() <= kMaxBackends);
  for (const Member& member : set.members) {
    APILB_INVARIANT(kWeightRule.Allows(member.attributes.weight));
  }
  const auto previous = std::exchange(owned_, std::make_unique<BackendSet>(std::move(set)));
  current_.store(owned_.get());
  for (const Reader& reader : readers_) {
    // A pick is over in nanoseconds, unless its thread has lost the CPU, perhaps to this one.
    while (reader.hazard.load() == previous.get()) {
      std::this_thread::sleep_for(std::chrono::microseconds(10));
    }
  }
}

PublishedSet::View::View(PublishedSet& published, int reader)
    : hazard_(published.readers_[reader].hazard) {
  // If the set is still current after it was announced, the writer will see the announcement.
  do {
    set_ = published.current_.load();
    hazard_.store(set_);
  } while (set_ != published.current_.load());
}

}  // namespace apilb
