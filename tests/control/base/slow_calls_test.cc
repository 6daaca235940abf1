#include "control/base/slow_calls.h"

#include <gtest/gtest.h>

#include <atomic>
#include <latch>
#include <semaphore>
#include <thread>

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

TEST(SlowCalls, ItsThreadsHaveFreedWhatIsTheirsByTheEnd) {
  static std::atomic<bool> freed;
  struct SlowToFree {
    ~SlowToFree() {
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      freed = true;
    }
  };
  freed = false;
  std::latch called(1);
  {
    SlowCalls calls("test");
    calls.Add([&called] {
      thread_local const SlowToFree kept;
      called.count_down();
      return kNever;
    });
    called.wait();
  }
  EXPECT_TRUE(freed);
}

}  // namespace
}  // namespace apilb
