#include "dataplane/heuristics/handshake_watch.h"

#include <gtest/gtest.h>

#include "tests/fake/streams.h"

namespace apilb {
namespace {

// The one fate that comes of a client that sends `pieces`, and stays for a second if `stays`.
std::optional<Fate> FateAfter(const std::vector<std::string>& pieces, bool stays = false) {
  HandshakeWatch watch;
  watch.Begin();
  std::vector<std::optional<Fate>> fates;
  fates.reserve(pieces.size() + 2);
  for (const std::string& piece : pieces) fates.push_back(watch.OnClientBytes(piece));
  if (stays) fates.push_back(watch.OnKept());
  fates.push_back(watch.OnEnd());
  std::erase(fates, std::nullopt);
  return fates.size() == 1 ? fates.front() : std::nullopt;
}

TEST(HandshakeWatchTest, TellsARefusalFromAFinishedAndARequest) {
  EXPECT_EQ(FateAfter({}), Fate::kAborted);
  EXPECT_EQ(FateAfter({Noise(6), Noise(24)}), Fate::kAborted);
  EXPECT_EQ(FateAfter({Noise(6), Noise(24)}, true), Fate::kAborted);
  EXPECT_EQ(FateAfter({Noise(80), Noise(24)}), Fate::kUnused);
  EXPECT_EQ(FateAfter({Noise(64)}, true), Fate::kCompleted);
  EXPECT_EQ(FateAfter({Noise(64), Noise(100), Noise(100'000)}), Fate::kCompleted);
  EXPECT_EQ(HandshakeWatch().OnEnd(), std::nullopt);
}

TEST(HandshakeWatchTest, AClientCertificateIsNoRequest) {
  const auto record = [](size_t size) {
    return std::string{23, 3, 3, static_cast<char>(size >> 8), static_cast<char>(size)} +
           Noise(size);
  };
  const std::string certified = record(900) + record(280) + record(53);
  EXPECT_EQ(FateAfter({certified, record(19)}), Fate::kUnused);
  EXPECT_EQ(FateAfter({certified, record(100)}), Fate::kCompleted);
  EXPECT_EQ(FateAfter({certified + record(19)}), Fate::kUnused);
  EXPECT_EQ(FateAfter({certified + record(100)}), Fate::kCompleted);
  EXPECT_EQ(FateAfter({certified}, true), Fate::kCompleted);
  EXPECT_EQ(FateAfter({record(53) + record(1500)}), Fate::kCompleted);
}

TEST(HandshakeWatchTest, ASecondClientHelloIsNoFinished) {
  const std::string again = std::string("\x14\3\3\0\1\1", 6) + MakeClientHello(1500);
  EXPECT_EQ(FateAfter({again.substr(0, 1400), again.substr(1400), Noise(24)}), Fate::kAborted);
  EXPECT_EQ(FateAfter({again, Noise(64), Noise(100)}), Fate::kCompleted);
}

}  // namespace
}  // namespace apilb
