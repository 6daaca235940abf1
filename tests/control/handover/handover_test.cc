#include "control/handover/handover.h"

#include <gtest/gtest.h>

#include <functional>

#include "tests/control/file_text.h"

namespace apilb {
namespace {

using namespace std::chrono_literals;

// Neighbouring fields have different values, so that a swap of two changes the bytes.
Handover SampleHandover() {
  const Address first = *Address::Parse("127.0.0.11:6443");
  const Address second = *Address::Parse("[::1]:6443");
  const BackendSnapshot draining{
      .address = first,
      .listing = {"cp-1", Source::kApi, Intent::kDraining, {2, 3}},
      .health = {HealthState::kUnready, "failed checks: etcd", Time(10s), Time(11s), kLongAgo, 1, 2,
                 true, 12ms},
      .eviction = {Time(13s), kNever},
      .closing = {.evict = true, .drain = CloseSchedule{Time(14s), Time(15s), 16, 0, 1}},
      .totals = {17, 18, 19, 20, {1, 2, 3, 4}, {5, 6}, 21ms},
      .probes = {22, {7, 8}, 23ms},
      .last_heard = Time(24s)};
  const ConnectionRecord relaying{.client_socket = 10,
                                  .accepted_at = Time(30s),
                                  .active_at = Time(31s),
                                  .to_backend = {"", 32, true, false, true},
                                  .to_client = {std::string("un\0sent", 7), 33, false, true, false},
                                  .backend_socket = 11,
                                  .keeps_alive = true};
  const ConnectionRecord dialling{
      .client_socket = 12,
      .to_backend = {"hello"},
      .attempts = {{nullptr, 13, 1, true, 5, Time(34s)}, {nullptr, 14, 2, false, 0, Time(35s)}},
      .tried = {first, second},
      .partial_exposed = true};
  return {.arguments = {"--listen=public=:443", "--backends=cp-1"},
          .replies = {3},
          .queued = {4},
          .totals = {Time(1s), 2, 3, 4},
          .listeners = {{ListenerRecord::Role::kFrontend, "public", Address().WithPort(443), 5},
                        {ListenerRecord::Role::kControl, "/run/apilb/control.sock", {}, 6}},
          .frontends = {{"public", {5, 6, 7, {8, 9}}}},
          .registry = {.saved = {.drained = {{"cp-1", 6443}}},
                       .answers = {{"cp-1", {first.WithPort(0)}}},
                       .ever_admitted = true,
                       .backends = {draining, {.address = second}}},
          .connections = {{relaying, 0, 0}, {dialling, 0, {}, {0, 1}}}};
}

// Every later release must pass this with the sample as it is.
TEST(Handover, ReadsTheSampleOfVersion1) {
  const absl::StatusOr<Handover> read = DecodeHandover(FileText(SAMPLES_DIR "/handover-1.bin"));
  ASSERT_TRUE(read.ok()) << read.status();
  EXPECT_EQ(EncodeHandover(*read), EncodeHandover(SampleHandover()));
  EXPECT_EQ(read->registry.backends[0].health, SampleHandover().registry.backends[0].health);
  EXPECT_EQ(read->connections[0].record.to_client.unsent, std::string("un\0sent", 7));
  EXPECT_EQ(SocketsOf(*read), (std::vector{3, 4, 5, 6, 10, 11, 12, 13, 14}));
}

TEST(Handover, RefusesEveryTruncationAndExtraBytes) {
  const std::string bytes = EncodeHandover(SampleHandover());
  for (size_t size = 0; size < bytes.size(); ++size) {
    ASSERT_FALSE(DecodeHandover(bytes.substr(0, size)).ok()) << size;
  }
  EXPECT_FALSE(DecodeHandover(bytes + '\0').ok());
}

TEST(Handover, NamesAVersionThatItCannotRead) {
  std::string bytes = EncodeHandover(SampleHandover());
  ++bytes[bytes.find('\n') + 1];
  EXPECT_TRUE(absl::IsUnimplemented(DecodeHandover(bytes).status()));
}

TEST(Handover, RefusesWhatWouldBeUnsafeToAdopt) {
  const std::vector<std::function<void(Handover&)>> faults = {
      [](Handover& x) { x.connections[0].frontend = 1; },
      [](Handover& x) { x.connections[0].backend = 2; },
      [](Handover& x) { x.connections[0].record.backend_socket = -1; },
      [](Handover& x) { x.connections[0].record.client_socket = 5; },
      [](Handover& x) { x.connections[0].record.accepted_at = kNever; },
      [](Handover& x) { x.connections[1].attempt_backends.pop_back(); },
      [](Handover& x) { x.connections[1].record.attempts[0].sent = 6; },
      [](Handover& x) { x.registry.backends[1].address = x.registry.backends[0].address; },
      [](Handover& x) { x.registry.backends[0].listing.share.weight = 0; },
      [](Handover& x) { x.registry.backends[0].health.state = HealthState::kUnresolved; },
      [](Handover& x) { x.registry.backends[0].closing.drain->keep = 17; },
  };
  for (size_t i = 0; i < faults.size(); ++i) {
    Handover handover = SampleHandover();
    faults[i](handover);
    EXPECT_FALSE(DecodeHandover(EncodeHandover(handover)).ok()) << "fault " << i;
  }
}

}  // namespace
}  // namespace apilb
