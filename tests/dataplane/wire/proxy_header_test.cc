#include "dataplane/wire/proxy_header.h"

#include <gtest/gtest.h>

#include "absl/strings/escaping.h"

namespace apilb {
namespace {

using HeaderKind = ProxyReading::Kind;

std::string AfterSignature(const char* hex) {
  return absl::HexStringToBytes(std::string("0d0a0d0a000d0a515549540a") + hex);
}

ProxyHeader Between(std::string_view source, std::string_view destination) {
  return {Address::Parse(source).value(), Address::Parse(destination).value()};
}

TEST(ProxyHeader, IsReadOnlyOnceWholeAndNoFurther) {
  const std::string widest = "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff";
  const std::pair<std::string, ProxyHeader> kCases[] = {
      {"PROXY TCP4 192.0.2.1 192.0.2.2 0 65535\r\n", Between("192.0.2.1:0", "192.0.2.2:65535")},
      {"PROXY TCP6 FD00::1 ::ffff:192.0.2.2 1 2\r\n", Between("[fd00::1]:1", "192.0.2.2:2")},
      {"PROXY UNKNOWN\r\n", {}},
      {"PROXY UNKNOWN " + widest + " " + widest + " 65535 65535\r\n", {}},
      {AfterSignature("2111000cc0000201c000020201020304"),
       Between("192.0.2.1:258", "192.0.2.2:772")},
      {AfterSignature("21110010c0000201c00002020001000204000100"),
       Between("192.0.2.1:1", "192.0.2.2:2")},
      {AfterSignature("20000000"), {.local = true}},
      {AfterSignature("20ff000401020304"), {.local = true}},
      {AfterSignature("21000000"), {}},
      {AfterSignature("2112000cc0000201c000020200010002"), {}},
  };
  for (const auto& [bytes, header] : kCases) {
    SCOPED_TRACE(absl::CHexEscape(bytes));
    for (size_t size = 0; size < bytes.size(); ++size) {
      ASSERT_EQ(ReadProxyHeader(bytes.substr(0, size)).kind, HeaderKind::kPartial);
    }
    EXPECT_EQ(ReadProxyHeader(bytes + "\r\nmore"),
              (ProxyReading{HeaderKind::kWhole, bytes.size(), header}));
  }
}

TEST(ProxyHeader, WhatTheSpecificationForbidsIsInvalid) {
  const std::string kCases[] = {"\x16",
                                "proxy",
                                "PROXY\r\n",
                                "PROXY \r\n",
                                "PROXY \n",
                                "PROXY TCP4\r\n",
                                "PROXY UNKNOWN\n",
                                "PROXY UDP4 1.2.3.4 1.2.3.4 1 2\r\n",
                                "PROXY TCP4 1.2.3.4 1.2.3.4 1 2\n",
                                "PROXY TCP4  1.2.3.4 1.2.3.4 1 2\r\n",
                                "PROXY TCP4 1.2.3.4 1.2.3.4 1 2 \r\n",
                                "PROXY TCP4 1.2.3.04 1.2.3.4 1 2\r\n",
                                "PROXY TCP4 1.2.3.4 1.2.3.4 01 2\r\n",
                                "PROXY TCP4 1.2.3.4 1.2.3.4 +1 2\r\n",
                                "PROXY TCP4 1.2.3.4 1.2.3.4 1 65536\r\n",
                                "PROXY TCP4 ::1 ::1 1 2\r\n",
                                "PROXY TCP6 1.2.3.4 ::1 1 2\r\n",
                                AfterSignature("11110000"),
                                AfterSignature("22110000"),
                                AfterSignature("21410000"),
                                AfterSignature("21130000"),
                                AfterSignature("2111000b"),
                                AfterSignature("2121000c")};
  for (const std::string& bytes : kCases) {
    EXPECT_EQ(ReadProxyHeader(bytes).kind, HeaderKind::kInvalid) << absl::CHexEscape(bytes);
  }
}

TEST(ProxyHeader, OneThatIsTooLongIsRefusedBeforeItsEnd) {
  EXPECT_EQ(ReadProxyHeader("PROXY UNKNOWN" + std::string(93, ' ') + "\r").kind,
            HeaderKind::kTooLong);
  EXPECT_EQ(ReadProxyHeader(AfterSignature("20000ff0")).kind, HeaderKind::kPartial);
  EXPECT_EQ(ReadProxyHeader(AfterSignature("20000ff1")).kind, HeaderKind::kTooLong);
}

TEST(ProxyHeader, IsWrittenInVersion2) {
  EXPECT_EQ(WriteProxyHeader(Between("192.0.2.1:258", "192.0.2.2:772")),
            AfterSignature("2111000cc0000201c000020201020304"));
  EXPECT_EQ(WriteProxyHeader({.local = true}), AfterSignature("20000000"));
  EXPECT_EQ(WriteProxyHeader({}), AfterSignature("21000000"));
  const ProxyHeader mixed = Between("192.0.2.1:1", "[fd00::1]:2");
  EXPECT_EQ(ReadProxyHeader(WriteProxyHeader(mixed)),
            (ProxyReading{HeaderKind::kWhole, 52, mixed}));
}

}  // namespace
}  // namespace apilb
