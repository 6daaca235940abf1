#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "dataplane/base/clock.h"
#include "dataplane/shared/evidence.h"
#include "healthcheck/probe/check_options.h"
#include "healthcheck/probe/health.h"
#include "healthcheck/probe/verdict.h"
#include "healthcheck/transport/seen_certificate.h"

namespace apilb {

// The addresses of the clients that have met a backend's present certificate.
// An address is one voice, however many connections it makes. Voices are forgotten only as newer
// ones come, so rare clients count as much as frequent ones.
struct Voices {
  static constexpr Duration kPeriod = std::chrono::seconds(30);

  void Add(const Evidence& evidence, Time now);
  // The clients that completed a handshake, or gave one up, in this period or the one before.
  ClientSet served() const { return served_now | served_before; }
  ClientSet gave_up() const { return gave_up_now | gave_up_before; }
  ClientSet refusing() const { return gave_up() & ~served(); }

  ClientSet served_now = 0;
  ClientSet served_before = 0;
  ClientSet gave_up_now = 0;
  ClientSet gave_up_before = 0;
  ClientSet ever_served = 0;
  Time since = kLongAgo;  // When this period began.

  friend bool operator==(const Voices&, const Voices&) = default;
};

// What is known of one backend besides its Health: its certificates, how its fresh checks have
// gone, and what became of its clients. These are facts about that backend alone, which the Judge
// compares with its peers'. It is a plain value that a reload hands over, and it reads no clock.
struct Findings {
  // A failed fresh check is made up for by this many passes. So a backend that fails more than one
  // in five stays in debt.
  static constexpr int kPassesPerFailure = 4;
  // A backend that begins to fail again this soon owes kRelapseFactor times as many passes.
  static constexpr Duration kRelapseWithin = std::chrono::minutes(1);
  static constexpr int kRelapseFactor = 8;
  // A fresh check that takes less is never held against a backend. It takes three round trips.
  static constexpr Duration kQuickCheck = 3 * EvidenceCollector::kQuickAnswer;
  // The delay that stands for a connection that breaks.
  static constexpr Duration kBroken = std::chrono::hours(24);

  // Takes any verdict, and ignores those that are only about the backend's health.
  void OnProbe(const Verdict& verdict, const CheckOptions& check, Time now);
  void OnClients(const Evidence& evidence, Time now);
  // Forgets what the probes that are now made could not correct. `names` are CommonNames::hosts.
  void ForgetStale(HealthState state, CheckMode mode, const std::vector<std::string>& names);

  SeenCertificate certificate;  // The one that the backend shows for --check-server-name.
  std::map<std::string, SeenCertificate> by_name;  // Those that it shows for the CommonNames.
  Time replaced_at = kLongAgo;  // When one of those certificates last gave way to another.
  Voices voices;

  struct Checks {
    Time checked_at = kLongAgo;  // When the latest fresh check ended.
    Duration delay{};            // How long it took, or kBroken.
    Time bad_since = kLongAgo;   // When the first of the present failed or slow checks ended.
    int slow_in_a_row = 0;       // Consecutive checks that took longer than kQuickCheck.
    int debt = 0;                // How many checks must pass to make up for those that failed.
    Time cleared_at = kLongAgo;  // When `failing` last ended.
    bool failing = false;        // From --check-fall failures on, until the debt is paid.
    std::string failure;         // The latest failure, and (below) the delay that it meant.
    Duration failure_delay{};
    bool by_clients = false;  // That failure was one of clients, which probes did not meet.
    // Since the latest check: the ClientHellos that the backend answered, those that it did not,
    // and who sent the latter.
    uint64_t answered = 0;
    uint64_t unanswered = 0;
    ClientSet unanswered_clients = 0;

    friend bool operator==(const Checks&, const Checks&) = default;
  } checks;

  friend bool operator==(const Findings&, const Findings&) = default;
};

}  // namespace apilb
