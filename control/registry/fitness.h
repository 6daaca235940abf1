// How well a backend would serve new clients. Orders and external drains obey one rule: they may
// not leave clients with only worse backends than they have now.
#pragma once

#include <cstdint>

#include "healthcheck/probe/check_options.h"
#include "healthcheck/probe/health.h"

namespace apilb {

// From best to worst.
enum class Fitness : uint8_t {
  kWell,              // Its probes pass, or are only refused for want of credentials.
  kAiling,            // It is unready, suspect or slow.
  kUnverified,        // It would be kWell, but its certificate fails apilb's CA.
  kUnverifiedAiling,  // It would be kAiling, but its certificate fails apilb's CA.
  kUnprobed,          // Its first probe has not ended, so it may turn out to be any of the others.
  kUnusable,
};

inline Fitness FitnessOf(const Health& health, bool suspect, const CheckOptions& check) {
  const HealthState found = health.snapshot().state;
  if (found == HealthState::kUnknown) return Fitness::kUnprobed;
  if (health.prospect(check) == Health::Prospect::kNone) return Fitness::kUnusable;
  const bool ails = suspect || Rank(found) >= Rank(HealthState::kUnready);
  if (health.trusted()) return ails ? Fitness::kAiling : Fitness::kWell;
  return ails ? Fitness::kUnverifiedAiling : Fitness::kUnverified;
}

// Counts a backend that has not been probed yet as kWell.
constexpr Fitness AtBest(Fitness fitness) {
  return fitness == Fitness::kUnprobed ? Fitness::kWell : fitness;
}

}  // namespace apilb
