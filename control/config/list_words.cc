#include "control/config/list_words.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "control/base/text.h"
#include "control/specs.h"

namespace apilb {
namespace {

std::vector<std::string> SplitAtAny(std::string_view text, const char* separators) {
  return absl::StrSplit(std::string(text), absl::ByAnyChar(separators), absl::SkipEmpty());
}

bool IsServerWord(const std::string& word) {
  // clang-format off
  constexpr std::string_view kWords[] = {
      // Of both programs.
      "server", "backup", "weight",
      // Of HAProxy.
      "check", "check-ssl", "no-check", "disabled", "enabled", "inter", "fastinter", "downinter",
      "rise", "fall", "maxconn", "maxqueue", "slowstart", "ssl", "verify", "resolvers",
      "send-proxy", "send-proxy-v2", "on-marked-down", "default-server",
      // Of people.
      "primary", "secondary", "standby", "spare", "fallback", "failover",
      // Of nginx.
      "down", "drain", "resolve", "max_fails", "max_conns", "fail_timeout", "slow_start"};
  // clang-format on
  // nginx writes "weight=5" and "backup;".
  const std::string name = absl::AsciiStrToLower(word.substr(0, word.find_first_of("=;")));
  return std::ranges::count(kWords, name) != 0;
}

bool LooksLikeAddress(const std::string& word) { return word.find_first_of(".:") != word.npos; }

// HAProxy puts a label before the address, so a word that looks like an address is preferred.
std::string BackendAmong(const std::vector<std::string>& words) {
  std::string backend;
  for (const std::string& word : words) {
    if (IsServerWord(word) || !ParseBackendSpec(word, 1).ok()) continue;
    if (LooksLikeAddress(word)) return word;
    if (backend.empty()) backend = word;
  }
  return backend.empty() ? "ADDR" : backend;
}

absl::Status SeveralWords(const std::vector<std::string>& words) {
  const std::string backend = Printable(BackendAmong(words));
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(absl::StrJoin(words, " ")),
                   " has several words; write one backend per item. To give it a weight, or to "
                   "make it a backup, write '{address: \"",
                   backend, "\", priority: 1}' in the config file, or run 'apilbctl add ", backend,
                   "' with --weight=N or --priority=1"));
}

}  // namespace

absl::Status CheckBackendItem(std::string_view item) {
  for (const std::string& line : SplitAtAny(item, "\r\n")) {
    const std::vector<std::string> all = SplitAtAny(line, ", \t");
    if (all.size() > 1 && std::ranges::any_of(all, IsServerWord)) return SeveralWords(all);
    for (const std::string& part : SplitAtAny(line, ",")) {
      const std::vector<std::string> words = SplitAtAny(part, " \t");
      if (words.size() > 1 && !std::ranges::all_of(words, LooksLikeAddress))
        return SeveralWords(words);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckNoServerWords(std::string_view list) {
  for (const std::string& part : SplitAtAny(list, ",\r\n")) {
    const std::vector<std::string> words = SplitAtAny(part, " \t");
    if (words.size() > 1 && std::ranges::any_of(words, IsServerWord)) {
      return SeveralWords(words);
    }
  }
  return absl::OkStatus();
}

}  // namespace apilb
