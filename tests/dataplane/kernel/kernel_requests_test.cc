// The contract of the kernel seam: waiting, requests and their completions.
#include <algorithm>
#include <cerrno>
#include <thread>

#include "tests/dataplane/kernel/kernel_fixture.h"
#include "tests/fake/streams.h"

namespace apilb {
namespace {

// Far more than a Wait that sleeps needs in CountWakeUps, and far fewer than one that spins makes.
constexpr int kFewWakeUps = 20;

TEST_P(KernelTest, IdleRequestsSleepUntilTheDeadline) {
  Submit(Request::kAccept, Listen().socket);
  Submit(Request::kReceive, Connect().near);
  Submit(Request::kReadable, Connect().near);
  EXPECT_LT(CountWakeUps(), kFewWakeUps);
}

TEST_P(KernelTest, WakeEndsTheNextWaitAndIsThenUsedUp) {
  for (int round = 0; round < 3; ++round) {
    const Time deadline = kernel_->Now() + kPatience;
    kernel_->Wake();
    kernel_->Wake();
    Wait(deadline);
    EXPECT_LT(kernel_->Now(), deadline);
    Completion done;
    EXPECT_FALSE(kernel_->Next(done));
  }
  EXPECT_LT(CountWakeUps(), kFewWakeUps);
}

TEST_P(KernelTest, WakeFromAnotherThreadIsNeverLost) {
  const Time deadline = kernel_->Now() + kPatience;
  for (int round = 0; round < 100; ++round) {
    std::jthread waker([&] { kernel_->Wake(); });
    if (fake()) waker.join();
    Wait(deadline);
    Completion done;
    ASSERT_FALSE(kernel_->Next(done));
    ASSERT_LT(kernel_->Now(), deadline);
  }
}

TEST_P(KernelTest, OneAcceptGivesEveryClient) {
  const auto [listener, address] = Listen();
  ConnectFromAfar(address);
  Submit(Request::kAccept, listener);
  for (int i = 0; i < 99; ++i) ConnectFromAfar(address);
  ASSERT_TRUE(Until([&, socket = listener] { return seen_[socket].accepted.size() == 100; }));

  std::set<Address> clients;
  for (const int socket : seen_[listener].accepted) {
    clients.insert(kernel_->PeerAddress(socket).value_or(Address()));
    char byte = 0;
    EXPECT_EQ(kernel_->Peek(socket, {&byte, 1}), -EAGAIN);
  }
  EXPECT_EQ(clients.size(), 100);
  EXPECT_TRUE(clients.begin()->is_loopback());
  EXPECT_FALSE(seen_[listener].input_result);
}

TEST_P(KernelTest, CancelledAcceptLosesNoClient) {
  const auto [listener, address] = Listen();
  for (int round = 0; round < 10; ++round) {
    Submit(Request::kAccept, listener);
    for (int i = 0; i < 5; ++i) ConnectFromAfar(address);
    kernel_->Cancel(listener);
    ASSERT_EQ(InputResult(listener), -ECANCELED);
  }
  Submit(Request::kAccept, listener);
  EXPECT_TRUE(Until([&, socket = listener] { return seen_[socket].accepted.size() == 50; }));
}

TEST_P(KernelTest, AtTheDescriptorLimitClientsAreResetWithoutSpinning) {
  const auto [listener, address] = Listen();
  int last_client = -1;
  for (int i = 0; i < 40; ++i) last_client = ConnectFromAfar(address);
  LimitDescriptors(10);
  Submit(Request::kAccept, listener);
  const std::vector<int>& accepted = seen_[listener].accepted;
  ASSERT_TRUE(Until([&, listener = listener] {
    // A burst may use up the reserve too, which ends the request.
    if (seen_[listener].input_result == -EMFILE) Submit(Request::kAccept, listener);
    return accepted.size() == 40;
  }));
  ASSERT_GE(accepted.front(), 0);
  EXPECT_EQ(accepted.back(), -EMFILE);
  EXPECT_EQ(ReadToEnd(*far_, last_client).input_result, -ECONNRESET);
  EXPECT_LT(CountWakeUps(), kFewWakeUps);
}

// The ring gives its buffers' pages back during a lull.
TEST_P(KernelTest, ReceiveGoesOnAfterALull) {
  const Ends ends = Connect();
  Submit(Request::kReceive, ends.near);
  SendFromAfar(ends.far, "before");
  ASSERT_TRUE(Until([&] { return seen_[ends.near].bytes == "before"; }));
  Turn();
  Wait(kernel_->Now() + std::chrono::milliseconds(450));
  Turn();
  SendFromAfar(ends.far, " and after");
  EXPECT_TRUE(Until([&] { return seen_[ends.near].bytes == "before and after"; }));
}

TEST_P(KernelTest, ReceiveGivesEveryByteInOrderAndThenFin) {
  const auto [near, far] = Connect();
  const std::string bytes = Noise(3 << 20);
  Submit(Request::kReceive, near);
  SendFromAfar(far, bytes);
  far_->SendFin(far);
  EXPECT_EQ(InputResult(near), 0);
  EXPECT_TRUE(seen_[near].bytes == bytes);
}

TEST_P(KernelTest, ReceiveFindsBytesAndFinThatCameBeforeIt) {
  const auto [near, far] = Connect();
  far_->Send(far, "early");
  far_->SendFin(far);
  SendFromAfar(far, "");
  Submit(Request::kReceive, near);
  EXPECT_EQ(InputResult(near), 0);
  EXPECT_EQ(seen_[near].bytes, "early");
}

TEST_P(KernelTest, BytesBeforeAResetComeBeforeTheError) {
  const auto [near, far] = Connect();
  SendFromAfar(far, Noise(20'000));
  CloseFromAfar(far, Ending::kReset);
  Submit(Request::kReceive, near);
  EXPECT_EQ(InputResult(near), -ECONNRESET);
  EXPECT_TRUE(seen_[near].bytes == Noise(20'000));
}

TEST_P(KernelTest, WaitingReceiveSeesAResetRightBehindBytes) {
  const auto [near, far] = Connect();
  Submit(Request::kReceive, near);
  Turn();
  far_->Send(far, "last words");
  CloseFromAfar(far, Ending::kReset);
  EXPECT_EQ(InputResult(near), -ECONNRESET);
}

// More at once than there are buffers or places in a queue.
TEST_P(KernelTest, ManyBusySocketsAllGetTheirBytes) {
  const std::string noise = Noise(41'000);
  const auto bytes_for = [&](int socket) { return noise.substr(socket % 1000, 40'000); };
  std::vector<Ends> all(300);
  for (Ends& ends : all) ends = Connect();
  for (const auto& [near, far] : all) {
    ASSERT_EQ(far_->Send(far, bytes_for(near)), 40'000);
    far_->SendFin(far);
    Submit(Request::kReceive, near);
  }
  for (const auto& [near, far] : all) {
    ASSERT_EQ(InputResult(near), 0);
    ASSERT_TRUE(seen_[near].bytes == bytes_for(near));
  }
  EXPECT_LT(CountWakeUps(), kFewWakeUps);
}

TEST_P(KernelTest, OneWaitEndsThoughThePeerKeepsSending) {
  const auto [near, far] = Connect();
  Submit(Request::kReceive, near);
  const std::string bytes = Noise(size_t{64} * 1024);
  far_->Send(far, bytes);
  Wait(kernel_->Now() + kPatience);
  int count = 0;
  for (Completion done; kernel_->Next(done);) {
    far_->Send(far, bytes);
    ASSERT_LT(++count, 20'000);
  }
}

TEST_P(KernelTest, CancelOfAnIdleReceiveEndsIt) {
  const auto [near, far] = Connect();
  for (const bool reached_the_kernel : {false, true}) {
    Submit(Request::kReceive, near);
    if (reached_the_kernel) Turn();
    kernel_->Cancel(near);
    EXPECT_EQ(InputResult(near), -ECANCELED);
  }
  Submit(Request::kReceive, near);
  SendFromAfar(far, "again");
  EXPECT_TRUE(Until([&, socket = near] { return seen_[socket].bytes == "again"; }));
}

TEST_P(KernelTest, CancelLosesNoByte) {
  const auto [near, far] = Connect();
  std::string sent = Fill(*far_, far);
  far_->SendFin(far);
  for (int round = 0; round < 3 && seen_[near].input_result != 0; ++round) {
    Submit(Request::kReceive, near);
    Turn();
    if (!seen_[near].input_result) kernel_->Cancel(near);
    const int result = InputResult(near);
    ASSERT_TRUE(result == -ECANCELED || result == 0) << result;
  }
  const Seen rest = ReadToEnd(*kernel_, near);
  EXPECT_EQ(rest.input_result, 0);
  EXPECT_TRUE(seen_[near].bytes + rest.bytes == sent);
}

TEST_P(KernelTest, ReadableTellsOfBytesLeftUnreadAndOfFin) {
  const auto [near, far] = Connect();
  Submit(Request::kReadable, near);
  SendFromAfar(far, "ab");
  std::string buffer = "?";
  for (const char expected : {'a', 'b'}) {
    InputResult(near);
    ASSERT_EQ(kernel_->Peek(near, buffer), 1);
    EXPECT_EQ(buffer[0], expected);
    kernel_->Skip(near, 1);
    Submit(Request::kReadable, near);
  }
  far_->SendFin(far);
  InputResult(near);
  EXPECT_EQ(ReadToEnd(*kernel_, near).input_result, 0);
}

TEST_P(KernelTest, WritableComesWhenAFullSocketHasRoomAgain) {
  const auto [near, far] = Connect();
  Submit(Request::kReceive, near);
  std::vector<char> buffer(1 << 20);
  for (int round = 0; round < 2; ++round) {
    Fill(*kernel_, near);
    Submit(Request::kWritable, near);
    EXPECT_TRUE(Until([&, near = near, far = far] {
      if (const int got = far_->Peek(far, buffer); got > 0) far_->Skip(far, got);
      return seen_[near].output_result == 0;
    }));
  }
  EXPECT_FALSE(seen_[near].input_result);
}

// io_uring adds POLLRDHUP to every poll, which ends this one at once, again and again.
TEST_P(KernelTest, WaitingForRoomAfterThePeersFinDoesNotSpin) {
  const Ends ends = Connect();
  far_->SendFin(ends.far);
  Submit(Request::kReceive, ends.near);
  ASSERT_EQ(InputResult(ends.near), 0);
  const auto wait_for_room = [&] {
    Fill(*kernel_, ends.near);
    Submit(Request::kWritable, ends.near);
  };
  wait_for_room();
  EXPECT_LT(CountWakeUps([&] {
              if (seen_[ends.near].output_result) wait_for_room();
            }),
            kFewWakeUps);

  std::vector<char> buffer(1 << 20);
  EXPECT_TRUE(Until([&] {
    if (const int got = far_->Peek(ends.far, buffer); got > 0) far_->Skip(ends.far, got);
    return seen_[ends.near].output_result.has_value();
  }));
  EXPECT_EQ(kernel_->TakeError(ends.near), 0);
}

TEST_P(KernelTest, SocketWithNoRequestDoesNotSpinWhateverItsPeerDoes) {
  const auto [near, far] = Connect();
  Submit(Request::kReceive, near);
  Turn();
  kernel_->Cancel(near);
  InputResult(near);
  SendFromAfar(far, "unread");
  CloseFromAfar(far, Ending::kReset);
  EXPECT_LT(CountWakeUps(), kFewWakeUps);
}

TEST_P(KernelTest, WritableTellsOfAReset) {
  const auto [near, far] = Connect();
  Fill(*kernel_, near);
  CloseFromAfar(far, Ending::kReset);
  ASSERT_TRUE(Until([&, near = near] { return !kernel_->PeerAddress(near); }));
  Submit(Request::kWritable, near);
  EXPECT_LT(OutputResult(near), 0);
  EXPECT_EQ(kernel_->TakeError(near), -ECONNRESET);
}

// A pending request keeps a socket open after close(2).
TEST_P(KernelTest, CloseEndsRequestsSilentlyAndSendsFin) {
  for (const Request request : {Request::kReceive, Request::kReadable}) {
    for (const bool reached_the_kernel : {false, true}) {
      const auto [near, far] = Connect();
      Submit(request, near);
      if (reached_the_kernel) Turn();
      Close(near, Ending::kOrderly);
      EXPECT_EQ(ReadToEnd(*far_, far).input_result, 0);
    }
  }
}

TEST_P(KernelTest, CloseWithdrawsCompletionsThatWaitHadFound) {
  const std::array<Ends, 2> all = {Connect(), Connect()};
  for (const auto& [near, far] : all) SendFromAfar(far, Noise(20'000));
  for (const auto& [near, far] : all) Submit(Request::kReceive, near);
  Completion done;
  const Time deadline = kernel_->Now() + kPatience;
  while (!kernel_->Next(done) && kernel_->Now() < deadline) Wait(deadline);
  for (const auto& [near, far] : all) Close(near, Ending::kReset);
  EXPECT_FALSE(kernel_->Next(done));
  EXPECT_EQ(Turn() + Turn(), 0);
}

TEST_P(KernelTest, ReusedDescriptorInheritsNothing) {
  for (int round = 0; round < 50; ++round) {
    const Ends ends = Connect();
    const std::string bytes = Noise(100, round);
    Submit(Request::kReceive, ends.near);
    far_->Send(ends.far, bytes);
    ASSERT_TRUE(Until([&] { return seen_[ends.near].bytes.size() >= bytes.size(); }));
    ASSERT_EQ(seen_[ends.near].bytes, bytes);
    far_->Send(ends.far, "stale");
    if (round % 2 == 0) kernel_->Cancel(ends.near);
    Close(ends.near, Ending::kReset);
  }
}

TEST_P(KernelTest, SocketThatIsKeptOpenCanBeUsedAgainWithItsInputUnread) {
  const Ends ends = Connect();
  Fill(*kernel_, ends.near);
  Submit(Request::kReadable, ends.near);
  Submit(Request::kWritable, ends.near);
  Turn();
  kernel_->Close(ends.near, Ending::kKeepOpen);
  SendFromAfar(ends.far, "unread");
  EXPECT_EQ(Turn() + Turn(), 0);
  Submit(Request::kReceive, ends.near);
  EXPECT_TRUE(Until([&] { return seen_[ends.near].bytes == "unread"; }));
}

TEST_P(KernelTest, DestructionFinishesClosesAndLeavesOtherSocketsWhole) {
  const Ends kept = Connect();
  const Ends closed = Connect();
  Submit(Request::kReceive, kept.near);
  Submit(Request::kReceive, closed.near);
  Turn();
  Close(closed.near, Ending::kOrderly);
  ReplaceKernel();
  EXPECT_EQ(ReadToEnd(*far_, closed.far).input_result, 0);

  SendFromAfar(kept.far, "for the next kernel");
  Submit(Request::kReceive, kept.near);
  EXPECT_TRUE(Until([&] { return seen_[kept.near].bytes == "for the next kernel"; }));
}

}  // namespace
}  // namespace apilb
