#include "dataplane/shared/routes.h"

#include <gtest/gtest.h>

#include "dataplane/wire/server_name.h"
#include "tests/fake/streams.h"

namespace apilb {
namespace {

TEST(ServerName, IsFoundInRecordsOfAnySizeAndInNoPartOfThem) {
  for (size_t record_size = 1; record_size < 150; ++record_size) {
    const std::string hello = MakeHelloFor("API.Example.test.", record_size);
    ASSERT_EQ(ServerNameIn(hello), "api.example.test");
    for (size_t size = 1; size < hello.size(); size += 7) {
      ASSERT_EQ(ServerNameIn(hello.substr(0, size)), std::nullopt);
    }
  }
}

TEST(ServerName, IsEmptyWithoutTlsOrAName) {
  for (const std::string& bytes : {std::string("GET /"), std::string("\x16\x01"), MakeAlert(),
                                   MakeClientHello(), MakeHelloFor(std::string(300, 'a'))}) {
    EXPECT_EQ(ServerNameIn(bytes), "");
  }
}

TEST(Routes, TheMostExactNameOfTheFrontendWins) {
  SharedPool exact(1), near(1), far(1), other(1);
  const Routes routes{
      .by_name = {{"api.a.test", {&exact, 1}}, {".a.test", {&near}}, {".test", {&far}}},
      .unmatched = &other};
  EXPECT_EQ(routes.Find("api.a.test", 1), &exact);
  EXPECT_EQ(routes.Find("api.a.test", 2), &near);
  EXPECT_EQ(routes.Find("x.api.a.test", 1), &near);
  EXPECT_EQ(routes.Find("a.test", 1), &far);
  EXPECT_EQ(routes.Find("xa.test", 1), &far);
  for (const char* name : {"", "test", ".a.test", "a.test.evil"}) {
    EXPECT_EQ(routes.Find(name, 1), &other) << name;
  }
}

}  // namespace
}  // namespace apilb
