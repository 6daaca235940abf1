#include "healthcheck/transport/tls_settings.h"

#include <gtest/gtest.h>

#include <memory>

namespace apilb {
namespace {

TEST(TlsSettingsTest, CheapGroupsComeFirstUnlessFipsRulesThemOut) {
  EXPECT_TRUE(GroupsToOffer(/*fips=*/false).starts_with("X25519:P-256:P-384:P-521:X448:"));
  EXPECT_TRUE(GroupsToOffer(/*fips=*/true).starts_with("P-256:P-384:P-521:"));
}

TEST(TlsSettingsTest, OnlyTheSameTextIsSharedAndOnlyWhileItIsUsed) {
  TlsSettings::Cache cache;
  std::shared_ptr<TlsSettings> first = cache.Get("ca", "cert", "key");
  EXPECT_EQ(cache.Get("ca", "cert", "key"), first);
  EXPECT_NE(cache.Get("ca", "", ""), first);
  EXPECT_NE(cache.Get("other", "cert", "key"), first);
  const std::weak_ptr<TlsSettings> watched = first;
  first.reset();
  EXPECT_TRUE(watched.expired());
  EXPECT_NE(cache.Get("ca", "cert", "key"), nullptr);
}

}  // namespace
}  // namespace apilb
