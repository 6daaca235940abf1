#include "tests/simulation/talker.h"

#include <algorithm>
#include <tuple>

namespace apilb {

void Talker::Act(Dice& dice) {
  if (socket == nullptr || socket->closed()) return;
  const size_t limit = dice.Percent(40) ? std::string::npos : dice.Size(20'000);
  if (dice.Percent(50)) {
    Speak(limit);
  } else if (!stalled) {
    Listen(limit);
    CloseIfOver();
  }
}

bool Talker::Hurry() {
  if (socket == nullptr || socket->closed()) return false;
  const auto progress = [&] {
    return std::tuple(heard.size(), socket->written(), socket->fin_written(), socket->closed());
  };
  const auto before = progress();
  Listen();
  Speak(std::string::npos);
  CloseIfOver();
  return progress() != before;
}

void Talker::Listen(size_t limit) { heard += socket->Read(limit); }

void Talker::Break(Dice& dice) {
  broke = true;
  if (dice.Percent(25) && !socket->connecting()) {
    socket->SendFin();
  } else {
    socket->Close(dice.OneOf({Ending::kReset, Ending::kOrderly}));
  }
}

void Talker::Speak(size_t limit) {
  if (socket->connecting() || socket->fin_written()) return;
  const bool prompted = !heard.empty() || socket->fin_received();
  const size_t end = prompted ? script.size() : opening;
  if (socket->written() < end) {
    socket->Write(std::string_view(script).substr(0, end).substr(socket->written(), limit));
  }
  const bool said_all = socket->written() == script.size() && (prompted || hello_size == 0);
  if (said_all && sends_fin && (fin_follows || socket->fin_received())) socket->SendFin();
}

void Talker::CloseIfOver() {
  if (!socket->unread().empty()) return;
  if (socket->failed() || (socket->fin_received() && socket->fin_written())) socket->Close();
}

}  // namespace apilb
