#include "control/handover/handover.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "control/handover/handover_layout.h"

namespace apilb {
namespace {

constexpr std::string_view kHandoverMagic = "apilb handover\n";
// Sums and differences of such times and durations cannot overflow.
constexpr Duration kLongestHandedSpan = std::chrono::hours(24 * 365 * 50);

// Appends values. Numbers take seven bits a byte, lowest first, with the sign in the lowest bit.
class HandoverWriter {
 public:
  template <typename... Values>
  void operator()(const Values&... values) {
    (Put(values), ...);
  }

  std::string bytes = std::string(kHandoverMagic);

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
class HandoverReader {
 public:
  explicit HandoverReader(std::string_view bytes) : rest_(bytes) {}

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
  template <size_t kSize>
  void Take(std::array<uint64_t, kSize>& counters) {
    std::vector<uint64_t> sent;
    Take(sent);
    std::copy_n(sent.begin(), std::min(sent.size(), kSize), counters.begin());
  }
  template <typename Value>
  void Take(Value& value) {
    ListFields(*this, value);
  }

  std::string_view rest_;
  const char* fault_ = nullptr;
};

bool IsSound(const BackendSnapshot& backend) {
  const auto sound = [](const std::optional<CloseSchedule>& schedule) {
    return !schedule || (schedule->start <= schedule->end && schedule->keep <= schedule->initial);
  };
  const Share& share = backend.listing.share;
  return share.weight >= 1 && share.weight <= kMaxWeight && share.priority >= 0 &&
         share.priority <= kMaxPriority && sound(backend.closing.drain) &&
         sound(backend.closing.move_off) && sound(backend.closing.rebalance);
}

bool IsSound(const HandedConnection& connection, const Handover& handover) {
  const ConnectionRecord& record = connection.record;
  const auto exists = [&](uint32_t backend) { return backend < handover.registry.backends.size(); };
  if (connection.frontend >= handover.frontends.size() ||
      connection.attempt_backends.size() != record.attempts.size()) {
    return false;
  }
  if (connection.backend) return exists(*connection.backend) && record.attempts.empty();
  return record.backend_socket == -1 && std::ranges::all_of(connection.attempt_backends, exists) &&
         std::ranges::all_of(record.attempts, [&](const AttemptRecord& attempt) {
           return attempt.sent <= record.to_backend.unsent.size();
         });
}

const char* FindInconsistency(const Handover& handover) {
  std::set<Address> addresses;
  for (const BackendSnapshot& backend : handover.registry.backends) {
    if (!IsSound(backend) || !addresses.insert(backend.address).second)
      return "a backend is unsound";
  }
  for (const HandedConnection& connection : handover.connections) {
    if (!IsSound(connection, handover)) return "a connection is unsound";
  }
  std::vector<int> sockets = SocketsOf(handover);
  std::ranges::sort(sockets);
  if (!sockets.empty() && sockets.front() < 0) return "a socket is missing";
  return std::ranges::adjacent_find(sockets) != sockets.end() ? "a socket appears twice" : nullptr;
}

}  // namespace

std::string EncodeHandover(const Handover& handover) {
  HandoverWriter write;
  write(kHandoverVersion, handover);
  return std::move(write.bytes);
}

absl::StatusOr<Handover> DecodeHandover(std::string_view bytes) {
  if (!bytes.starts_with(kHandoverMagic))
    return absl::InvalidArgumentError("this is not a handover");
  HandoverReader read(bytes.substr(kHandoverMagic.size()));
  uint32_t version = 0;
  read(version);
  if (version != kHandoverVersion) {
    return absl::UnimplementedError(absl::StrCat("the handover has version ", version,
                                                 ", and this binary reads version ",
                                                 kHandoverVersion, "; restart apilb instead"));
  }
  Handover handover;
  read(handover);
  const char* fault = read.fault();
  if (fault == nullptr)
    fault = read.at_end() ? FindInconsistency(handover) : "it runs on past its end";
  if (fault == nullptr) return handover;
  return absl::InvalidArgumentError(absl::StrCat("the handover is damaged: ", fault));
}

std::vector<int> SocketsOf(const Handover& handover) {
  std::vector<int> sockets = handover.replies;
  sockets.insert(sockets.end(), handover.queued.begin(), handover.queued.end());
  for (const ListenerRecord& listener : handover.listeners) sockets.push_back(listener.socket);
  for (const HandedConnection& connection : handover.connections) {
    sockets.push_back(connection.record.client_socket);
    if (connection.backend) sockets.push_back(connection.record.backend_socket);
    for (const AttemptRecord& attempt : connection.record.attempts)
      sockets.push_back(attempt.socket);
  }
  return sockets;
}

}  // namespace apilb
