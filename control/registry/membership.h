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

// Where a backend comes from. If several sources give one backend, the first of these decides its
// attributes.
enum class Source : uint8_t { kApi, kConfig, kDiscovery, kService };
inline constexpr auto kSourceNames =
    std::to_array<std::string_view>({"api", "config", "discovery", "service"});
constexpr const auto& NamesOf(Source /*any*/) { return kSourceNames; }
constexpr std::string_view Name(Source source) { return kSourceNames[static_cast<size_t>(source)]; }

// What the operator wants of a backend, whatever its health.
enum class Intent : uint8_t { kActive, kDraining, kRemoved };
inline constexpr auto kIntentNames =
    std::to_array<std::string_view>({"active", "draining", "removed"});
constexpr const auto& NamesOf(Intent /*any*/) { return kIntentNames; }
constexpr std::string_view Name(Intent intent) { return kIntentNames[static_cast<size_t>(intent)]; }

// What the operator and the sources say about one backend.
struct Listing {
  std::string name;  // The host name that resolved to this backend, if any.
  Source source = Source::kConfig;
  Intent intent = Intent::kActive;
  BackendAttributes attributes;

  friend bool operator==(const Listing&, const Listing&) = default;
};

// How the external drains affect one backend. external_drains.h explains them.
struct ExternalDrain {
  std::optional<Duration> deadline;
  bool also_local = false;  // The pool's own orders drain the backend too.
  bool removed = false;     // The backend was removed, and only its last connections remain.
};

// For each address of an apiserver that has several, its other addresses.
using Aliases = std::map<Address, std::set<Address>>;

// All backends of a pool. Membership::List fills in `resolved` and `unresolved`, and the Registry
// fills in the rest.
struct Listings {
  std::map<Address, Listing> resolved;
  std::map<BackendSpec, Listing> unresolved;
  std::set<Address>
      own;  // Members that are left out of `resolved`, because they would reach apilb itself.
  // The backends that external drains cover. While those drains are suspended, they change no
  // intent.
  std::map<Address, ExternalDrain> external;
  bool external_suspended = false;
  Aliases aliases;

  // Returns `addresses`, followed by the other addresses of the same apiservers.
  std::vector<Address> WithAliases(std::vector<Address> addresses) const;
  // How many backends are not removed.
  size_t members() const;
};

// Decides which backends a pool has: those of the config, changed by orders and discovery, with
// names replaced by their addresses. It is a plain value that knows nothing of health, so an order
// can be tried out on a copy.
class Membership {
 public:
  Membership(ConfiguredBackends configured, SavedState saved, Answers answers = {});

  void Apply(const Order& order);
  void SetAnswers(Answers answers);
  // Replaces the discovered addresses. Those that cease to be members are remembered as dropped.
  void SetDiscovered(std::set<Address> discovered);
  void SetExternalDrains(Drains drains);
  void SetEndpoints(ConfiguredBackends endpoints);
  // Makes the dropped addresses discovered again, and returns whether that changed anything. They
  // also stay in the list of dropped ones, so that a second drop does not push newer addresses out
  // of it.
  bool RecallDropped();
  void ForgetDropped(const std::vector<Address>& addresses);

  // Removed backends are listed for as long as some source still gives them.
  Listings List() const;
  // Returns the address that `spec` is, or the addresses that its name has resolved to.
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
