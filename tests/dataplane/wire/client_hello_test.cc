#include "dataplane/wire/client_hello.h"

#include <gtest/gtest.h>

#include "tests/fake/dice.h"
#include "tests/fake/streams.h"

namespace apilb {
namespace {

TEST(ClientHelloTest, EndsAtItsLastByteHoweverItIsCutIntoRecords) {
  Dice dice(1);
  for (int round = 0; round < 200; ++round) {
    const std::string hello = MakeClientHello(dice.Between(40, 300), round, dice.Size(400));
    for (size_t size = 0; size < hello.size(); size += dice.Size(16)) {
      ASSERT_EQ(FirstFlightReader().Read(hello.substr(0, size)), FirstFlight::kPartial) << round;
    }
    ASSERT_EQ(FirstFlightReader().Read(hello.substr(0, hello.size() - 1)), FirstFlight::kPartial);
    ASSERT_EQ(FirstFlightReader().Read(hello), FirstFlight::kClientHello) << round;
    ASSERT_EQ(FirstFlightReader().Read(hello + "\x16"), FirstFlight::kOther) << round;
  }
}

TEST(ClientHelloTest, OtherProtocolsShowAtTheFirstByte) {
  for (const char* first : {"G", "P", "\x15", "\x17", "\x80"}) {
    EXPECT_EQ(FirstFlightReader().Read(first), FirstFlight::kOther) << first;
  }
}

TEST(ClientHelloTest, OtherVersionsAndHandshakeMessagesAreNotReplayed) {
  for (const size_t at : {1, 5}) {
    std::string bytes = MakeClientHello();
    bytes[at] = 2;
    EXPECT_EQ(FirstFlightReader().Read(bytes), FirstFlight::kOther) << at;
  }
}

TEST(ClientHelloTest, SecondMessageInTheSameRecordIsNotReplayed) {
  std::string bytes = MakeClientHello(200);
  bytes[8] = 100;
  EXPECT_EQ(FirstFlightReader().Read(bytes), FirstFlight::kOther);
}

TEST(ClientHelloTest, ApplicationDataBetweenItsRecordsIsNotReplayed) {
  std::string bytes = MakeClientHello(200, 0, 100);
  bytes[105] = 0x17;
  EXPECT_EQ(FirstFlightReader().Read(bytes), FirstFlight::kOther);
}

TEST(ClientHelloTest, SixteenKibibytesIsTheLimit) {
  EXPECT_EQ(FirstFlightReader().Read(MakeClientHello(16 * 1024 - 4)), FirstFlight::kClientHello);
  EXPECT_EQ(FirstFlightReader().Read(MakeClientHello(16 * 1024 - 3)), FirstFlight::kOther);
  EXPECT_EQ(FirstFlightReader().Read(MakeClientHello(4000, 0, 1)), FirstFlight::kOther);
}

TEST(ClientHelloTest, RecordsThatHaveBeenReadAreNotReadAgain) {
  std::string hello = MakeClientHello(2000, 0, 1);
  FirstFlightReader reader;
  for (size_t size = 0; size < hello.size(); ++size) {
    ASSERT_EQ(reader.Read(std::string_view(hello).substr(0, size)), FirstFlight::kPartial) << size;
    if (size >= 12) hello[size - 12] = 0;  // Two records back.
  }
  EXPECT_EQ(reader.Read(hello), FirstFlight::kClientHello);
}

}  // namespace
}  // namespace apilb
