#include "control/base/slow_calls.h"

#include <gtest/gtest.h>

#include <latch>
#include <semaphore>

namespace apilb {
namespace {

TEST(SlowCalls, CallsThatHangHoldUpNeitherOthersNorTheEnd) {
  const auto release = std::make_shared<std::latch>(1);
  const auto calls_made = std::make_shared<std::counting_semaphore<>>(0);
  {
    SlowCalls calls("test");
    for (int i = 0; i < 20; ++i) {
      calls.Add([release] {
        release->wait();
        return kNever;
      });
    }
    calls.Add([calls_made] {
      calls_made->release();
      return Clock::now();
    });
    for (int i = 0; i < 3; ++i) EXPECT_TRUE(calls_made->try_acquire_for(std::chrono::seconds(30)));
  }
  release->count_down();
}

}  // namespace
}  // namespace apilb
