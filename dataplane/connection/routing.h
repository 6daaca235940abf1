// Finds a new client's pool, and a place in it.
#pragma once

#include <string_view>
#include <variant>

#include "dataplane/connection/client.h"
#include "dataplane/shared/backend_set.h"
#include "dataplane/shared/frontend.h"
#include "dataplane/shared/reasons.h"

namespace apilb {

// A pool that now counts the client, or why it is turned away.
using Admission = std::variant<SharedPool*, CloseReason>;

// Whether the frontend's clients must first say which server they want.
bool RoutesByName(const Frontend& frontend, int worker);

// Whether those that have yet to say so take up more of it than is still free.
bool IsCrowded(Frontend& frontend);

// Counts one more in SharedPool::silent, unless there are enough. Each takes a place at a backend
// and a local port, which displacing it could not give back in time for another.
bool TakePlaceForSilent(SharedPool& pool, uint32_t local_ports);

// How full the frontend is for a client that is among its connections, and that stops being silent.
// The places of silent clients count as free, since those give way.
Occupancy OccupancyOf(Frontend& frontend, int workers, bool counts_as_silent);

// The client that asks for a place in a pool.
struct Applicant {
  Context& context;
  Client& client;
  int socket;
};

// For a client of any other frontend.
Admission AdmitDirectly(const Frontend& frontend, const Applicant& applicant);
// `bytes` are the client's whole first flight.
Admission AdmitByName(Frontend& frontend, std::string_view bytes, const Applicant& applicant);

}  // namespace apilb
