#pragma once

#include <cstddef>
#include <string>

#include "tests/fake/dice.h"
#include "tests/fake/fake_socket.h"

namespace apilb {

// A client, or a server's end of a connection, which is called a session. Left alone it sends its
// script and a FIN, reads until the other's FIN, and closes.
struct Talker {
  // One of its next actions, on a few bytes. `dice` chooses.
  void Act(Dice& dice);
  // All that it can do now. Returns whether that was anything.
  bool Hurry();
  // Takes in what has reached its socket, even if it is closed.
  void Listen(size_t limit = std::string::npos);
  // Resets, or closes or sends FIN with its script unfinished.
  void Break(Dice& dice);

  // The relay's end of its connection. Null until that is made.
  const FakeSocket* relay_end() const { return socket == nullptr ? nullptr : socket->peer(); }

  std::string name;
  std::string script;
  size_t opening = 0;       // How much it says before it has heard anything.
  size_t hello_size = 0;    // Of the ClientHello that its script starts with, if any.
  bool sends_fin = true;    // Else it waits to be closed.
  bool fin_follows = true;  // Its FIN does not wait for the other's.
  size_t server = 0;        // Of a session.

  FakeSocket* socket = nullptr;
  std::string heard;
  size_t checked = 0;         // Of `heard`.
  Talker* speaker = nullptr;  // Whose script `heard` is, once that is certain.
  bool stalled = false;       // It does not read.
  bool broke = false;         // It, or its network, has given the relay cause to end it.

 private:
  void Speak(size_t limit);
  void CloseIfOver();
};

}  // namespace apilb
