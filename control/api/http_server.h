#pragma once

#include <functional>
#include <list>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "control/api/arrivals.h"
#include "control/api/http_message.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/descriptor.h"

struct MHD_Connection;
struct MHD_Daemon;

namespace apilb {

// Serves HTTP on one listening socket, from its owner's event loop. It never blocks.
//
// A client has 5 s to send its request and 5 s to take the reply. When the connections are all in
// use, the client that has kept the server waiting longest makes room for a new one.
class HttpServer {
  struct Client;

 public:
  // A request's client. The handler calls Reply or Detach, once, at any time while the server
  // exists.
  class Exchange {
   public:
    explicit Exchange(Client& client) : client_(&client) {}
    // Whether the request came over a Unix socket or from a loopback address.
    bool IsFromThisHost() const;
    void Reply(HttpResponse response) const;
    // Takes the socket away from the server. Empty if there is no descriptor to spare, and a Reply
    // is then still owed.
    Descriptor Detach() const;

   private:
    Client* client_;
  };
  using Handler = std::function<void(const HttpRequest&, Exchange)>;

  // `listener` must not block, and must outlive the server.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(int listener, size_t max_body,
                                                           Handler handler);
  ~HttpServer();

  // Does what is due. Call it when one of the sockets is readable, at NextTurn, and after a
  // Reply.
  void Turn(Time now);
  std::vector<int> sockets() const;
  Time NextTurn(Time now) const;

  // While accepting is off, new clients wait in the listener's queue.
  void set_accepting(bool accepting) { accepting_ = accepting; }
  // Whether some client is part of the way through a request, or has just connected.
  bool busy() const;

 private:
  struct Callbacks;

  HttpServer(int listener, size_t max_body, Handler handler);
  bool listening() const { return accepting_ && accept_at_ == kLongAgo; }
  void Accept(Time now);
  void MakeRoom(Time now);

  const int listener_;
  const size_t max_body_;
  const size_t max_clients_;
  const Handler handler_;
  MHD_Daemon* daemon_ = nullptr;
  Arrivals arrivals_;
  std::list<Client> clients_;
  bool accepting_ = true;
  Time accept_at_ = kLongAgo;
};

}  // namespace apilb
