#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "control/config/configured_backend.h"
#include "control/state/order.h"
#include "control/state/saved_state.h"

namespace apilb {

// In order of precedence.
enum class Source : uint8_t { kApi, kConfig, kDiscovery, kService };
inline constexpr auto kSourceNames =
    std::to_array<std::string_view>({"api", "config", "discovery", "service"});
constexpr const auto& NamesOf(Source /*any*/) { return kSourceNames; }
constexpr std::string_view Name(Source source) { return kSourceNames[static_cast<size_t>(source)]; }

enum class Intent : uint8_t { kActive, kDraining, kRemoved };
inline constexpr auto kIntentNames =
    std::to_array<std::string_view>({"active", "draining", "removed"});
constexpr const auto& NamesOf(Intent /*any*/) { return kIntentNames; }
constexpr std::string_view Name(Intent intent) { return kIntentNames[static_cast<size_t>(intent)]; }

// What the operator and the sources say about one backend.
struct Listing {
  std::string name;  // The host name that gave it, if any.
  Source source = Source::kConfig;
  Intent intent = Intent::kActive;
  BackendAttributes attributes;

  friend bool operator==(const Listing&, const Listing&) = default;
};

struct FleetDrain {
  std::optional<Duration> deadline;
  bool also_local = false;
  bool removed = false;  // It is no member, and has only its last connections.
};

// For each address of an apiserver that has several, its other addresses.
using Aliases = std::map<Address, std::set<Address>>;

struct Listings {
  std::map<Address, Listing> resolved;
  std::map<BackendSpec, Listing> unresolved;
  std::set<Address>
      own;  // Members that a Registry leaves out, since they would reach apilb itself.
  // A Registry fills in these two as well. While the drains are suspended, they change no intent.
  std::map<Address, FleetDrain> fleet;
  bool fleet_suspended = false;
  Aliases aliases;  // A Registry fills this in too.

  // Returns `addresses`, followed by the other addresses of the same apiservers.
  std::vector<Address> WithAliases(std::vector<Address> addresses) const;
  // How many are not removed.
  size_t members() const;
};

// Which backends there are: the config, with orders and discovery on top, and names expanded. It is
// a plain value that knows nothing of health, so an order can be tried out on a copy.
class Membership {
 public:
  Membership(ConfiguredBackends configured, SavedState saved, Answers answers = {});

  void Apply(const Order& order);
  void SetAnswers(Answers answers);
  // Those that thereby cease to be members are remembered as dropped.
  void SetDiscovered(std::set<Address> discovered);
  void SetFleetDrains(std::map<BackendSpec, std::optional<Duration>> drains);
  void SetEndpoints(ConfiguredBackends endpoints);
  // Counts the dropped ones as discovered again, and returns whether that is news. They keep their
  // place among the dropped, so that they do not later push out newer ones.
  bool RecallDropped();
  void ForgetDropped(const std::vector<Address>& addresses);

  // Removed backends are listed for as long as some source still gives them.
  Listings List() const;
  // Its own address, or those that its name has resolved to.
  std::vector<Address> AddressesOf(const BackendSpec& spec) const;
  std::set<std::string> names() const;
  const SavedState& saved() const { return saved_; }
  const Answers& answers() const { return answers_; }

 private:
  void Add(const Target& target);
  void Remove(const BackendSpec& spec);
  void Set(const std::vector<Target>& targets);
  void Undrain(const BackendSpec& spec);
  void RemoveIfOnlyDiscovered(const std::vector<Address>& addresses);
  void ForgetWhatIsGone();
  void Offer(const BackendSpec& spec, Listing listing, Listings& listings) const;
  BackendAttributes AttributesBeforeAdd(const BackendSpec& spec) const;

  ConfiguredBackends configured_;
  SavedState saved_;
  Answers answers_;
};

BackendSpec SpecOf(const Address& address);

}  // namespace apilb
