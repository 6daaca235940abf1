#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "control/log_options.h"
#include "dataplane/base/clock.h"

namespace spdlog {
class logger;
}  // namespace spdlog

namespace apilb {

class LogQueue;

// One key and value of an event. Keys are snake_case literals; text values may hold any bytes.
struct LogField {
  LogField(const char* name, std::string_view text) : key(name), value(text) {}
  LogField(const char* name, double number) : key(name), value(number) {}
  template <std::integral Integer>
  LogField(const char* name, Integer number) : key(name) {
    if constexpr (std::same_as<Integer, bool>) {
      value = number;
    } else {
      value = static_cast<int64_t>(number);
    }
  }

  const char* key;
  std::variant<std::string_view, int64_t, double, bool> value;
};

// Writes one line for each event, to standard error or a sink:
//
//   log.Warning("backend_health", {{"backend", address}, {"reason", reason}});
//
//   2026-01-02T03:04:05.678Z warning backend_health backend=127.0.0.1:6443 reason="port closed"
//   {"time":"2026-01-02T03:04:05.678Z","level":"warning","event":"backend_health","backend":...}
//
// An event is a snake_case name that scripts may match. Lines are printable ASCII.
//
// Thread-safe, and never waits for the reader: past kMaxLogBacklog, lines are dropped and counted.
// It takes a lock and allocates, so workers must not use it.
class Log {
 public:
  using Fields = std::vector<LogField>;

  explicit Log(LogFormat format = LogFormat::kText, LogSink sink = {});
  // Writes to `whole`, which must outlive it, and ends each line with the pool unless that is
  // empty.
  Log(Log& whole, std::string pool);
  Log(const Log&) = delete;
  Log& operator=(const Log&) = delete;
  // Flushes, unless it is a pool's.
  ~Log();

  void Info(std::string_view event, const Fields& fields = {});
  void Warning(std::string_view event, const Fields& fields = {});
  void Error(std::string_view event, const Fields& fields = {});

  // Waits until every line is written, but no longer than `patience`. Call it before exec.
  void Flush(Duration patience = std::chrono::milliseconds(250));
  // For a pool's, while no other thread writes to it.
  void set_pool(const std::string& name) { pool_ = name; }
  // Lines that were lost to a blocked or closed reader.
  uint64_t dropped() const;

 private:
  std::string Render(std::string_view event, const Fields& fields) const;
  void ReportDrops();

  const LogFormat format_;
  std::shared_ptr<LogQueue> queue_;
  std::shared_ptr<spdlog::logger> logger_;
  std::optional<std::string> pool_;
};

inline constexpr size_t kMaxLogBacklog = 1 << 20;  // Bytes.
inline constexpr size_t kMaxLogValue = 1024;       // Bytes of a text value. The rest is cut.

}  // namespace apilb
