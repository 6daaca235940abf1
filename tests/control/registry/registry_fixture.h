#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "control/registry/registry.h"

namespace apilb {

using OrderKind = Order::Kind;
using Found = Verdict::Kind;

// A Registry with the least of an owner around it. Connections are only counted.
class RegistryTest : public testing::Test {
 protected:
  static constexpr const char* kA = "127.0.0.1:1";
  static constexpr const char* kB = "127.0.0.2:1";
  static constexpr const char* kC = "127.0.0.3:1";
  static constexpr const char* kOwn = "127.0.0.9:1";

  static Address At(const char* text) { return Address::Parse(text).value(); }

  void Start(std::vector<std::string> configured, const RegistrySnapshot& snapshot = {}) {
    options_.backends = std::move(configured);
    options_.backend_port = 1;
    const Locality locality{
        .is_local = [](const Address& address) { return address == At(kC); },
        .is_frontend = [this](const Address& address) { return address == own_; },
        .date = [this] { return date_; }};
    registry_.emplace(options_, 1, locality, log_, snapshot, now_, drain_issuer_);
    CloseDue();
  }
  void Reload() { Start(options_.backends, registry_->Snapshot()); }
  void Restart(std::vector<std::string> configured) {
    Start(std::move(configured), {.saved = DecodeState(EncodeState(registry_->saved())).value()});
  }

  absl::StatusOr<bool> Give(Order order, const std::vector<BackendOrder>& targets = {}) {
    order.targets = ParseTargets(targets, 1).value();
    absl::StatusOr<bool> changed = registry_->Apply(order, now_);
    CloseDue();
    return changed;
  }
  bool Do(OrderKind kind, const char* address) { return Give({kind}, {{address}}).value(); }

  void Probe(const char* address, const Verdict& verdict) {
    for (int i = 0; i < 2; ++i) registry_->OnProbes({{At(address), verdict}}, now_);
    CloseDue();
  }
  void Resolve(const char* name, const std::vector<const char*>& addresses) {
    Resolution resolution{.name = name, .error = addresses.empty() ? "no such name" : ""};
    for (const char* address : addresses) resolution.addresses.push_back(At(address).WithPort(0));
    registry_->OnResolution(resolution, now_);
    CloseDue();
  }
  void Discover(const std::vector<Address>& listed) {
    registry_->OnDiscovery(listed, now_);
    CloseDue();
  }

  Backend& BackendAt(const char* address) {
    return registry_->backends().at(At(address)).backend();
  }
  void Open(const char* address, int count) {
    for (int i = 0; i < count; ++i) BackendAt(address).Hold();
  }

  Time CloseDue() {
    const Cutter cutter{.cut =
                            [this](const Backend& backend, size_t count, CloseReason reason) {
                              Backend& held = registry_->backends().at(backend.address()).backend();
                              for (size_t i = 0; i < count; ++i) held.Release();
                              closed_[reason] += count;
                              return count;
                            },
                        .last_heard = [this](const Backend&) { return unread_at_; }};
    registry_->ReviewExternalDrains(now_);
    registry_->RecallDropped(now_);
    const Time next = registry_->CloseDue(cutter, now_);
    registry_->ForgetFinished(now_);
    return next;
  }
  // Wakes only when the registry asks to be woken.
  void Pass(Duration span) {
    const Time end = now_ + span;
    for (Time next = CloseDue(); next <= end; next = CloseDue()) now_ = next;
    now_ = end;
  }

  // Such as "127.0.0.1:1 config active, 127.0.0.2:1 api draining".
  std::string Table() const {
    std::string table;
    for (const BackendStatus& backend : registry_->Status(now_)) {
      absl::StrAppend(&table, table.empty() ? "" : ", ", backend.address, " ", backend.source, " ",
                      backend.intent);
    }
    return table;
  }
  BackendStatus StatusAt(const char* address) const {
    return registry_->StatusOf(ParseBackendSpec(address, 1).value(), now_).value().front();
  }
  int LogLines() {
    log_.Flush(std::chrono::seconds(30));
    return lines_;
  }

  Options options_;
  std::string drain_issuer_;
  Address own_ = At(kOwn);
  std::atomic<int> lines_ = 0;
  Log log_{LogFormat::kText, [this](std::string_view) { ++lines_; }};
  Time now_ = Time(std::chrono::seconds(1000));
  int64_t date_ = 0;
  Time unread_at_ = kLongAgo;
  std::map<CloseReason, size_t> closed_;
  std::optional<Registry> registry_;
};

}  // namespace apilb
