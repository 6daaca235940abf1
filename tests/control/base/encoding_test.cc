#include "control/base/encoding.h"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <string>

#include "absl/strings/str_cat.h"
#include "control/base/bounded_json.h"
#include "tests/control/wide_text.h"

namespace apilb {
namespace {

TEST(EncodingTest, WideJsonIsRefusedByName) {
  for (const auto& [name, bytes] : WideForms("{}")) {
    EXPECT_EQ(
        std::string(ParseJsonObject(bytes).status().message()),
        absl::StrCat("the JSON is in ", name, "; save it as UTF-8, or convert it with 'iconv -f ",
                     name, " -t UTF-8'"));
  }
}

TEST(EncodingTest, OtherBytesAreNotWide) {
  for (const std::string& bytes : {std::string(), std::string("a"), std::string("\xEF\xBB\xBFtext"),
                                   std::string("\x30\x82\x03\x00", 4), std::string(8, '\0')}) {
    EXPECT_FALSE(EncodingOf(bytes).is_wide()) << bytes;
  }
}

}  // namespace
}  // namespace apilb
