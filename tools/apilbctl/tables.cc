#include "tools/apilbctl/tables.h"

#include <algorithm>
#include <functional>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "control/base/text.h"
#include "control/config/configured_backend.h"
#include "dataplane/backend_attributes.h"

namespace apilb {
namespace {

using Row = std::vector<std::string>;

// The first row is the heading. A column with nothing in it is left out.
std::string AlignColumns(std::vector<Row> rows) {
  std::vector<std::string> lines(rows.size());
  for (size_t column = 0; column < rows.front().size(); ++column) {
    if (std::all_of(rows.begin() + 1, rows.end(), [&](Row& row) { return row[column].empty(); })) {
      continue;
    }
    size_t width = 0;
    for (Row& row : rows) {
      row[column] = row[column].empty() ? "-" : Printable(row[column]);
      width = std::max(width, row[column].size());
    }
    for (size_t i = 0; i < rows.size(); ++i) {
      lines[i].append(rows[i][column]).append(width + 2 - rows[i][column].size(), ' ');
    }
  }
  std::string table;
  for (const std::string& line : lines) {
    absl::StrAppend(&table, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return table;
}

std::string RoughBytes(uint64_t bytes) {
  if (bytes < 1024) return absl::StrCat(bytes, "B");
  double amount = static_cast<double>(bytes) / 1024;
  const char* prefix = "KMGTPE";
  for (; amount >= 1024; ++prefix) amount /= 1024;
  return absl::StrFormat("%.1f%ciB", amount, *prefix);
}

// The first thing to know: whether clients are being served.
std::string Headline(const ServerStatus& status) {
  if (status.stopping) return "STOPPING: apilb is shutting down.";
  if (status.backends.empty()) {
    return "DOWN: there are no backends. Add one with 'apilbctl add ADDR'.";
  }
  size_t active = 0, ready = 0, suspect = 0;
  for (const BackendStatus& backend : status.backends) {
    active += backend.intent == "active";
    ready += backend.intent == "active" && backend.health == "ready";
    suspect += !backend.suspect.empty();
  }
  if (active == 0) return "DOWN: no backend is active. Use 'apilbctl undrain' or 'apilbctl add'.";
  const bool usable = std::ranges::any_of(status.backends, &BackendStatus::usable);
  const bool well = ready == active && suspect == 0 && status.warnings.empty();
  const char* word = well ? "OK" : usable ? "DEGRADED" : "DOWN";
  return absl::StrCat(
      word, ": ", ready, " of ", Counted(active, "active backend"), " ready",
      suspect > 0 ? absl::StrCat(", ", suspect, " suspect") : "",
      status.warnings.empty() ? "" : ", " + Counted(status.warnings.size(), "warning"), ".",
      ready == 0 ? " New connections still try the best of them." : "");
}

// What the tables do not show to be wrong. These are sentences, too long for a column.
std::string WarningLines(const ServerStatus& status) {
  std::string lines;
  for (const BackendStatus& backend : status.backends) {
    if (backend.suspect.empty()) continue;
    lines += Printable("SUSPECT " + backend.address + ": " + backend.suspect) + "\n";
  }
  for (const Warning& warning : status.warnings) {
    lines += Printable("WARNING " + warning.kind + ": " + warning.message) + "\n";
  }
  return lines.empty() ? "" : lines + "\n";
}

// One for each attribute in which some backend differs from a new one.
void AddAttributeColumns(const std::vector<BackendStatus>& backends, std::vector<Row>& rows) {
  const BackendAttributes usual;
  std::set<std::string_view> shown;
  for (const BackendStatus& backend : backends) {
    ForEachAttribute(
        [&shown](const AttributeRule& rule, auto value, auto usual_value) {
          if (value != usual_value) shown.insert(rule.name);
        },
        backend, usual);
  }
  ForEachAttribute([&rows](const AttributeRule& rule) {
    rows[0].push_back(absl::AsciiStrToUpper(FlagNameOf(rule)));
  });
  for (size_t i = 0; i < backends.size(); ++i) {
    ForEachAttribute(
        [&](const AttributeRule& rule, auto value) {
          rows[i + 1].push_back(shown.contains(rule.name) ? absl::StrCat(value) : "");
        },
        backends[i]);
  }
}

std::string BackendsTable(const std::vector<BackendStatus>& backends) {
  std::vector<Row> rows = {
      {"BACKEND", "NAME", "HEALTH", "FOR", "INTENT", "DEADLINE", "OPEN", "CLOSING", "TOTAL"}};
  for (const BackendStatus& backend : backends) {
    rows.push_back({backend.address, backend.name, backend.health,
                    RoughDuration(backend.health_age), backend.intent,
                    backend.drain_left ? RoughDuration(*backend.drain_left) : "",
                    absl::StrCat(backend.connections),
                    backend.closing > 0 ? absl::StrCat(backend.closing) : "",
                    absl::StrCat(backend.connections_total)});
  }
  AddAttributeColumns(backends, rows);
  rows[0].insert(rows[0].end(), {"SOURCE", "REASON"});
  for (size_t i = 0; i < backends.size(); ++i) {
    rows[i + 1].insert(rows[i + 1].end(), {backends[i].source, backends[i].reason});
  }
  return AlignColumns(std::move(rows));
}

std::string FrontendsTable(const std::vector<FrontendStatus>& frontends) {
  std::vector<Row> rows = {{"FRONTEND", "ADDRESS", "OPEN", "TOTAL"}};
  for (const FrontendStatus& frontend : frontends) {
    rows.push_back({frontend.name, frontend.address, absl::StrCat(frontend.connections),
                    absl::StrCat(frontend.connections_total)});
  }
  return AlignColumns(std::move(rows));
}

}  // namespace

std::string StatusTable(const ServerStatus& status) {
  std::string text = Headline(status) + "\n\n" + WarningLines(status);
  if (!status.backends.empty()) absl::StrAppend(&text, BackendsTable(status.backends), "\n");
  if (!status.frontends.empty()) absl::StrAppend(&text, FrontendsTable(status.frontends), "\n");
  return absl::StrCat(text, "apilb ", Printable(status.version), ", ", Printable(status.engine),
                      ", ", Counted(status.workers, "worker"), ", at most ",
                      Counted(status.max_connections, "connection"), ", up ",
                      RoughDuration(status.uptime), "\n");
}

std::string ConnectionsTable(std::vector<ConnectionStatus> connections) {
  if (connections.empty()) return "no open connections\n";
  std::ranges::stable_sort(connections, std::greater(), &ConnectionStatus::age);
  std::vector<Row> rows = {{"CLIENT", "FRONTEND", "BACKEND", "AGE", "TO-BACKEND", "TO-CLIENT"}};
  for (const ConnectionStatus& connection : connections) {
    rows.push_back({connection.client, connection.frontend, connection.backend,
                    RoughDuration(connection.age), RoughBytes(connection.bytes_to_backend),
                    RoughBytes(connection.bytes_to_client)});
  }
  return AlignColumns(std::move(rows));
}

std::string RoughDuration(std::chrono::milliseconds duration) {
  const int64_t seconds = duration / std::chrono::seconds(1);
  const int64_t minutes = seconds / 60, hours = minutes / 60, days = hours / 24;
  if (days > 0) return absl::StrCat(days, "d", hours % 24, "h");
  if (hours > 0) return absl::StrCat(hours, "h", minutes % 60, "m");
  if (minutes > 0) return absl::StrCat(minutes, "m", seconds % 60, "s");
  return absl::StrCat(seconds, "s");
}

std::string Counted(uint64_t count, const std::string& noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace apilb
