#include "control/handover/version1.h"

#include <algorithm>
#include <span>

namespace apilb {
namespace {

// The order of each struct's fields, for the writer and the reader alike.

void ListFields(auto& fields, Handover& x) {
  fields(x.arguments, x.replies, x.queued, x.totals, x.listeners, x.frontends,
         x.pools.front().registry, x.connections);
}

void ListFields(auto& fields, ProcessTotals& x) {
  using enum ProcessEvent;
  fields(x.started_at, x.events[kReload], x.events[kFailedReload], x.events[kDroppedLogLine]);
}

void ListFields(auto& fields, ListenerRecord& x) { fields(x.role, x.name, x.requested, x.socket); }

void ListFields(auto& fields, FrontendSnapshot& x) {
  std::span closes(x.totals.closes.values.data(), 15);
  fields(x.name, x.totals.events[FrontendEvent::kAdmit], x.totals.bytes_to_backend,
         x.totals.bytes_to_client, closes);
}

void ListFields(auto& fields, RegistrySnapshot& x) {
  fields(x.saved, x.answers, x.ever_admitted, x.backends);
}

void ListFields(auto& fields, BackendSnapshot& x) {
  fields(x.address, x.listing, x.health, x.eviction, x.closing, x.totals, x.probes, x.last_heard);
}

void ListFields(auto& fields, Listing& x) {
  fields(x.name, x.source, x.intent, x.attributes.weight, x.attributes.priority);
}

void ListFields(auto& fields, Health::Snapshot& x) {
  fields(x.state, x.reason, x.since, x.probed_at, x.recovered_at, x.passes, x.failures,
         x.etcd_failed, x.silence);
}

void ListFields(auto& fields, Eviction::Snapshot& x) { fields(x.alternative_since, x.alone_since); }

void ListFields(auto& fields, ClosingPlan& x) {
  fields(x.evict, x.remove, x.drain, x.move_off, x.rebalance);
}

void ListFields(auto& fields, CloseSchedule& x) {
  fields(x.start, x.end, x.initial, x.keep, x.closed);
}

void ListFields(auto& fields, BackendTotals& x) {
  std::span failovers(x.failovers.values.data(), 4);
  fields(x.events[BackendEvent::kCommit], x.events[BackendEvent::kAttempt], x.bytes_to_backend,
         x.bytes_to_client, failovers, x.connect_latency, x.connect_latency_sum);
}

void ListFields(auto& fields, ProbeTotals& x) {
  fields(x.events[ProbeEvent::kHealthChange], x.latency, x.latency_sum);
}

void ListFields(auto& fields, HandedConnection& x) {
  fields(x.frontend, x.backend, x.attempt_backends, x.record);
}

void ListFields(auto& fields, ConnectionRecord& x) {
  fields(x.client_socket, x.accepted_at, x.active_at, x.to_backend, x.to_client, x.backend_socket,
         x.keeps_alive, x.attempts, x.tried, x.partial_exposed);
}

void ListFields(auto& fields, FlowRecord& x) {
  fields(x.unsent, x.delivered, x.source_ended, x.source_failed, x.fin_sent);
}

void ListFields(auto& fields, AttemptRecord& x) {
  fields(x.socket, x.rank, x.connected, x.sent, x.since);
}

// Appends values. Numbers take seven bits a byte, lowest first, with the sign in the lowest bit.
class Version1Writer {
 public:
  template <typename... Values>
  void operator()(const Values&... values) {
    (Put(values), ...);
  }

  std::string bytes;

 private:
  void Put(uint64_t number) {
    for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
    bytes += static_cast<char>(number);
  }
  void Put(int64_t number) {
    Put(static_cast<uint64_t>(number) << 1 ^ static_cast<uint64_t>(number >> 63));
  }
  void Put(uint32_t number) { Put(uint64_t{number}); }
  void Put(int number) { Put(int64_t{number}); }
  void Put(bool flag) { Put(uint64_t{flag}); }
  void Put(Duration duration) { Put(int64_t{std::chrono::nanoseconds(duration).count()}); }
  void Put(Time time) { Put(time.time_since_epoch()); }
  void Put(const std::string& text) {
    Put(uint64_t{text.size()});
    bytes += text;
  }
  void Put(const Address& address) { Put(address.ToString()); }
  void Put(const SavedState& state) { Put(EncodeState(state)); }

  template <typename Item>
  void Put(const std::optional<Item>& item) {
    Put(item.has_value());
    if (item) Put(*item);
  }
  template <typename Key, typename Value>
  void Put(const std::pair<Key, Value>& pair) {
    (*this)(pair.first, pair.second);
  }
  template <typename Value>
  void Put(const Value& value) {
    if constexpr (std::is_enum_v<Value>) {
      Put(static_cast<uint64_t>(value));
    } else if constexpr (std::ranges::range<Value>) {
      Put(uint64_t{value.size()});
      for (const auto& item : value) Put(item);
    } else {
      // The layout is written once for both directions, and this one only reads.
      ListFields(*this, const_cast<Value&>(value));
    }
  }
};

// Takes values from the front. After a fault it takes nothing more, and yields zeros.
class Version1Reader {
 public:
  explicit Version1Reader(std::string_view bytes) : rest_(bytes) {}

  template <typename... Values>
  void operator()(Values&... values) {
    (Take(values), ...);
  }

  const char* fault() const { return fault_; }
  bool at_end() const { return rest_.empty(); }

 private:
  void Require(bool holds, const char* fault) {
    if (holds || fault_ != nullptr) return;
    fault_ = fault;
    rest_ = {};
  }

  uint64_t Number(uint64_t most = UINT64_MAX) {
    uint64_t number = 0;
    for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const auto byte = static_cast<uint8_t>(rest_.front());
      rest_.remove_prefix(1);
      number |= uint64_t{byte & 0x7FU} << shift;
      if (byte >= 0x80) continue;
      Require(number <= most, "a number is out of range");
      return number <= most ? number : 0;
    }
    Require(false, "it is cut short");
    return 0;
  }

  int64_t Signed(uint64_t most = UINT64_MAX) {
    const uint64_t number = Number(most);
    return static_cast<int64_t>(number >> 1 ^ (0 - (number & 1)));
  }

  Duration Span(int64_t nanoseconds) {
    const std::chrono::nanoseconds span(nanoseconds);
    Require(span >= -kLongestHandedSpan && span <= kLongestHandedSpan, "a time is out of range");
    return span;
  }

  void Take(uint64_t& number) { number = Number(); }
  void Take(uint32_t& number) { number = Number(UINT32_MAX); }
  void Take(int& number) { number = static_cast<int>(Signed(UINT32_MAX)); }
  void Take(bool& flag) { flag = Number(1) != 0; }
  void Take(Source& source) { source = Source(Number(kSourceNames.size() - 1)); }
  void Take(Intent& intent) { intent = Intent(Number(kIntentNames.size() - 1)); }
  void Take(HealthState& state) { state = HealthState(Number(uint64_t(HealthState::kUntrusted))); }
  void Take(ListenerRecord::Role& role) {
    role = ListenerRecord::Role(Number(uint64_t(ListenerRecord::Role::kControl)));
  }
  void Take(Duration& duration) { duration = std::chrono::nanoseconds(Signed()); }
  void Take(Time& time) { time = Time(Span(Signed())); }
  void Take(Eviction::Snapshot& eviction) {
    for (Time* time : {&eviction.alternative_since, &eviction.alone_since}) {
      const int64_t nanoseconds = Signed();
      *time = nanoseconds == INT64_MAX ? kNever : Time(Span(nanoseconds));
    }
  }

  void Take(std::string& text) {
    const uint64_t size = Number();
    Require(size <= rest_.size(), "it is cut short");
    text = rest_.substr(0, size);
    rest_.remove_prefix(text.size());
  }

  template <typename Value>
  void TakeParsed(Value& value, absl::StatusOr<Value> (*parse)(std::string_view),
                  const char* fault) {
    std::string text;
    Take(text);
    absl::StatusOr<Value> parsed = parse(text);
    Require(parsed.ok(), fault);
    if (parsed.ok()) value = *std::move(parsed);
  }
  void Take(Address& address) { TakeParsed(address, Address::Parse, "an address is malformed"); }
  void Take(SavedState& state) { TakeParsed(state, DecodeState, "the saved state is malformed"); }

  template <typename Item>
  void Take(std::optional<Item>& item) {
    if (Number(1) != 0) Take(item.emplace());
  }
  // A list grows only as its items are read, so a false count allocates nothing.
  template <typename Item>
  void Take(std::vector<Item>& items) {
    for (uint64_t left = Number(); left > 0 && fault_ == nullptr; --left)
      Take(items.emplace_back());
  }
  void Take(Answers& answers) {
    for (uint64_t left = Number(); left > 0 && fault_ == nullptr; --left) {
      std::string name;
      Take(name);
      Take(answers[name]);
    }
  }
  // Another build may have more counters of a kind, or fewer.
  void Take(std::span<uint64_t>& counters) {
    std::vector<uint64_t> sent;
    Take(sent);
    std::copy_n(sent.begin(), std::min(sent.size(), counters.size()), counters.begin());
  }
  template <size_t kSize>
  void Take(std::array<uint64_t, kSize>& buckets) {
    std::span<uint64_t> all(buckets);
    Take(all);
  }
  template <typename Value>
  void Take(Value& value) {
    ListFields(*this, value);
  }

  std::string_view rest_;
  const char* fault_ = nullptr;
};

}  // namespace

absl::StatusOr<std::string> EncodeVersion1(const Handover& handover) {
  if (handover.pools.size() != 1 || handover.pools.front().name != kDefaultPool) {
    return absl::FailedPreconditionError(
        "that binary knows no pool but the default one; first remove the others, and let their "
        "connections end");
  }
  if (!handover.pools.front().registry.extra_ports.empty()) {
    return absl::FailedPreconditionError(
        "that binary knows no extra ports; first reload without them, and let their connections "
        "end");
  }
  if (handover.state_file.unreadable) {
    return absl::FailedPreconditionError(
        "that binary would overwrite the state file, which apilb has not been able to read; make "
        "it readable first");
  }
  for (const auto& [spec, attributes] : handover.pools.front().registry.saved.added) {
    if (attributes.max_connections == 0) continue;
    return absl::FailedPreconditionError("that binary would forget the limit of " +
                                         spec.ToString() +
                                         "; first add it again with --max-connections=0");
  }
  Version1Writer write;
  write(handover);
  return std::move(write.bytes);
}

absl::StatusOr<Handover> DecodeVersion1(std::string_view bytes) {
  Version1Reader read(bytes);
  Handover handover{.pools = {{.name = kDefaultPool}}};
  read(handover);
  if (read.fault() != nullptr) return absl::InvalidArgumentError(read.fault());
  if (!read.at_end()) return absl::InvalidArgumentError("it runs on past its end");
  return handover;
}

}  // namespace apilb
