#include "control/handover/version2.h"

#include <algorithm>
#include <map>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <set>
#include <stdexcept>
#include <utility>

#include "control/handover/fields.h"

namespace apilb {
namespace {

// The whole handover is one field, whose length shows when it has been cut short.
constexpr uint32_t kHandoverTag = 1;
// The tags within an entry of a map. Counters and attributes are sent as maps by name.
constexpr uint32_t kKeyTag = 1;
constexpr uint32_t kValueTag = 2;
constexpr uint32_t kRegistryInPoolTag = 2;

class Version2Writer {
 public:
  Version2Writer(std::string& bytes, const FleetMemory& fleet) : out_(bytes), fleet_(fleet) {}
  Version2Writer(Version2Writer& outer, uint32_t tag)
      : out_(outer.out_, tag), fleet_(outer.fleet_) {}

  void Put(uint32_t tag, const std::string& text) { out_.add_bytes(tag, text); }
  void Put(uint32_t tag, const Address& address) { Put(tag, address.ToString()); }
  void Put(uint32_t tag, const BackendSpec& spec) { Put(tag, spec.ToString()); }
  void Put(uint32_t tag, Duration span) { Put(tag, std::chrono::nanoseconds(span).count()); }
  void Put(uint32_t tag, Time time) { Put(tag, time.time_since_epoch()); }

  void Put(uint32_t tag, const BackendAttributes& attributes) {
    ForEachAttribute([&](const AttributeRule& rule,
                         int64_t value) { PutEntry(tag, std::string(rule.name), value); },
                     attributes);
  }
  template <typename Enum>
  void Put(uint32_t tag, const Counts<Enum>& counts) {
    for (size_t i = 0; i < counts.values.size(); ++i) {
      PutEntry(tag, std::string(Counts<Enum>::kNames[i]), counts.values[i]);
    }
  }
  template <size_t kSize>
  void Put(uint32_t tag, const std::array<uint64_t, kSize>& buckets) {
    out_.add_packed_uint64(tag, buckets.begin(), buckets.end());
  }
  template <typename Item>
  void Put(uint32_t tag, const std::optional<Item>& item) {
    if (item) Put(tag, *item);
  }
  template <typename Key, typename Value, typename Less>
  void Put(uint32_t tag, const std::map<Key, Value, Less>& map) {
    for (const auto& [key, value] : map) PutEntry(tag, key, value);
  }

  template <typename Value>
  void Put(uint32_t tag, const Value& value) {
    if constexpr (std::is_enum_v<Value> || std::is_unsigned_v<Value>) {
      out_.add_uint64(tag, static_cast<uint64_t>(value));
    } else if constexpr (std::is_integral_v<Value>) {
      out_.add_sint64(tag, value);
    } else if constexpr (std::ranges::range<Value>) {
      for (const auto& item : value) Put(tag, item);
    } else {
      Version2Writer inner(*this, tag);
      FindField(value, [&inner](uint32_t inner_tag, const auto& member) {
        inner.Put(inner_tag, member);
        return false;
      });
      if constexpr (std::is_same_v<Value, PoolSnapshot>) {
        // A reader merges this second RegistrySnapshot into the first.
        if (value.name == kDefaultPool) {
          Version2Writer(inner, kRegistryInPoolTag).Put(kFleetInRegistryTag, fleet_);
        }
      }
    }
  }

 private:
  void PutEntry(uint32_t tag, const auto& key, const auto& value) {
    Version2Writer entry(*this, tag);
    entry.Put(kKeyTag, key);
    entry.Put(kValueTag, value);
  }

  protozero::pbf_writer out_;
  const FleetMemory& fleet_;
};

// Each Take reads the field that `in` has reached. It throws at a fault, as protozero does.
class Version2Reader {
 public:
  using In = protozero::pbf_reader;

  // Limits the memory of the decoded handover. A real item takes a few times its encoded size, but
  // a list of empty items would take hundreds of times its size.
  explicit Version2Reader(size_t bytes) : room_(32 * bytes + 65536) {}

  static void Require(bool holds, const char* fault) {
    if (!holds) throw std::invalid_argument(fault);
  }

  static void Take(In& in, std::string& text) { text = std::string(Bytes(in)); }
  static void Take(In& in, Address& address) {
    address = Parsed(Address::Parse(std::string(Bytes(in))));
  }
  static void Take(In& in, BackendSpec& spec) {
    spec = Parsed(ParseLiteralBackendSpec(std::string(Bytes(in)), 0));
  }
  static void Take(In& in, bool& flag) { flag = Unsigned(in) != 0; }
  static void Take(In& in, Duration& span) { span = std::chrono::nanoseconds(Signed(in)); }
  // kNever is allowed only where it is the default.
  static void Take(In& in, Time& time) {
    const Duration span = std::chrono::nanoseconds(Signed(in));
    if (time == kNever && Time(span) == kNever) return;
    Require(span >= -kLongestHandedSpan && span <= kLongestHandedSpan, "a time is out of range");
    time = Time(span);
  }
  // No default is safe for a socket whose purpose is unknown.
  static void Take(In& in, ListenerRecord::Role& role) {
    const uint64_t number = Unsigned(in);
    Require(number <= uint64_t(ListenerRecord::Role::kControl), "a listener has an unknown role");
    role = ListenerRecord::Role(number);
  }

  void Take(In& in, BackendAttributes& attributes) {
    const auto entry = TakeEntry<std::string, int64_t>(in);
    ForEachAttribute(
        [&entry](const AttributeRule& rule, auto& value) {
          if (entry.first != rule.name) return;
          Require(rule.Allows(entry.second), "an attribute is out of range");
          value = entry.second;
        },
        attributes);
  }
  template <typename Enum>
  void Take(In& in, Counts<Enum>& counts) {
    const auto [name, count] = TakeEntry<std::string, uint64_t>(in);
    const auto& names = Counts<Enum>::kNames;
    const auto* found = std::ranges::find(names, name);
    if (found != names.end()) counts.values[found - names.begin()] = count;
  }
  template <size_t kSize>
  static void Take(In& in, std::array<uint64_t, kSize>& buckets) {
    RequireType(in, protozero::pbf_wire_type::length_delimited);
    size_t index = 0;
    for (const uint64_t count : in.get_packed_uint64())
      buckets[std::min(index++, kSize - 1)] += count;
  }
  template <typename Item>
  void Take(In& in, std::optional<Item>& item) {
    Take(in, item.emplace());
  }
  template <typename Item>
  void Take(In& in, std::vector<Item>& items) {
    Spend(sizeof(Item));
    Take(in, items.emplace_back());
  }
  template <typename Item>
  void Take(In& in, std::set<Item>& items) {
    Item item;
    Take(in, item);
    items.insert(std::move(item));
  }
  template <typename Key, typename Value, typename Less>
  void Take(In& in, std::map<Key, Value, Less>& map) {
    auto entry = TakeEntry<Key, Value>(in);
    Require(entry.first != Key(), "an entry has no key");
    map.insert(std::move(entry));
  }

  template <typename Value>
  void Take(In& in, Value& value) {
    if constexpr (std::is_enum_v<Value>) {
      // An enum value that a later release has added is ignored, so the default stays.
      const uint64_t number = Unsigned(in);
      if (number < NamesOf(value).size()) value = static_cast<Value>(number);
    } else if constexpr (std::is_unsigned_v<Value>) {
      value = Narrowed<Value>(Unsigned(in));
    } else if constexpr (std::is_integral_v<Value>) {
      value = Narrowed<Value>(Signed(in));
    } else {
      for (In inner(Bytes(in)); inner.next();) {
        const bool known = FindField(value, [&](uint32_t tag, auto& member) {
          if (tag != inner.tag()) return false;
          Take(inner, member);
          return true;
        });
        if (known) continue;
        if (std::is_same_v<Value, RegistrySnapshot> && inner.tag() == kFleetInRegistryTag) {
          FleetMemory fleet;
          Take(inner, fleet);
          if (fleet != FleetMemory()) fleet_in_registry_ = std::move(fleet);
        } else {
          inner.skip();
        }
      }
    }
  }

  // What was found under kFleetInRegistryTag. Only the default pool has anything there.
  const FleetMemory& fleet_in_registry() const { return fleet_in_registry_; }

 private:
  static void RequireType(const In& in, protozero::pbf_wire_type type) {
    Require(in.wire_type() == type, "a field has the wrong type");
  }
  static protozero::data_view Bytes(In& in) {
    RequireType(in, protozero::pbf_wire_type::length_delimited);
    return in.get_view();
  }
  static uint64_t Unsigned(In& in) {
    RequireType(in, protozero::pbf_wire_type::varint);
    return in.get_uint64();
  }
  static int64_t Signed(In& in) { return protozero::decode_zigzag64(Unsigned(in)); }

  template <typename Narrow, typename Wide>
  static Narrow Narrowed(Wide number) {
    Require(std::in_range<Narrow>(number), "a number is out of range");
    return static_cast<Narrow>(number);
  }
  template <typename Value>
  static Value Parsed(absl::StatusOr<Value> parsed) {
    Require(parsed.ok(), "an address is malformed");
    return *std::move(parsed);
  }

  template <typename Key, typename Value>
  std::pair<Key, Value> TakeEntry(In& in) {
    std::pair<Key, Value> entry;
    for (In inner(Bytes(in)); inner.next();) {
      if (inner.tag() == kKeyTag) {
        Take(inner, entry.first);
      } else if (inner.tag() == kValueTag) {
        Take(inner, entry.second);
      } else {
        inner.skip();
      }
    }
    return entry;
  }

  void Spend(size_t size) {
    Require(size <= room_, "it has too many empty items");
    room_ -= size;
  }

  size_t room_;
  FleetMemory fleet_in_registry_;
};

}  // namespace

std::string EncodeVersion2(const Handover& handover) {
  std::string bytes;
  bytes.reserve(4096 + 96 * handover.connections.size());
  Version2Writer(bytes, handover.fleet).Put(kHandoverTag, handover);
  return bytes;
}

absl::StatusOr<Handover> DecodeVersion2(std::string_view bytes) {
  try {
    protozero::pbf_reader in(bytes.data(), bytes.size());
    Version2Reader::Require(in.next() && in.tag() == kHandoverTag, "it is cut short");
    Handover handover;
    Version2Reader reader(bytes.size());
    reader.Take(in, handover);
    if (handover.fleet == FleetMemory()) handover.fleet = reader.fleet_in_registry();
    Version2Reader::Require(in.length() == 0, "it runs on past its end");
    return handover;
  } catch (const protozero::end_of_buffer_exception&) {
    return absl::InvalidArgumentError("it is cut short");
  } catch (const protozero::exception&) {
    return absl::InvalidArgumentError("a field is malformed");
  } catch (const std::invalid_argument& fault) {
    return absl::InvalidArgumentError(fault.what());
  }
}

}  // namespace apilb
