openapi: 3.1.0
info:
  title: apilb control API
  version: "1"
  description: |
    Served on apilb's Unix socket. The admin port serves only the operations tagged `admin`.

    A parameter may be in the query or in a JSON body, but not in both. An unknown one is a 400. An
    unknown path is a 404, and another method on a known path a 405; both have an `Error`. Later
    releases may add keys to replies.
servers:
  - url: http://apilb
    description: Any host name will do, as in `curl --unix-socket /run/apilb/control.sock`.
tags:
  - name: admin
    description: Read-only, and also on `--admin-listen`.

paths:
  /livez:
    get:
      operationId: getLiveness
      tags: [admin]
      summary: Whether every worker turns and the probes run. Backends play no part.
      responses:
        "200": {$ref: "#/components/responses/Ok"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /readyz:
    get:
      operationId: getReadiness
      tags: [admin]
      summary: Passes unless there is no usable backend or apilb is stopping.
      responses:
        "200": {$ref: "#/components/responses/Ok"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /metrics:
    get:
      operationId: getMetrics
      tags: [admin]
      summary: Metrics in the Prometheus text format.
      responses:
        "200":
          description: The metrics.
          content: {text/plain: {schema: {type: string}}}
  /v1/status:
    get:
      operationId: getStatus
      tags: [admin]
      summary: The process, its frontends and its backends.
      responses:
        "200":
          description: The status.
          content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
  /v1/connections:
    get:
      operationId: listConnections
      summary: The open connections, oldest first.
      responses:
        "200":
          description: The connections.
          content:
            application/json:
              schema:
                type: object
                required: [connections]
                properties:
                  connections: {type: array, items: {$ref: "#/components/schemas/Connection"}}
        "400": {$ref: "#/components/responses/BadRequest"}
  /v1/backends:
    get:
      operationId: listBackends
      summary: All backends, with the removed ones that are still listed.
      responses:
        "200": {$ref: "#/components/responses/Backends"}
        "400": {$ref: "#/components/responses/BadRequest"}
    put:
      operationId: setBackends
      summary: Replace the set in one step. Those that stay keep their health and drains.
      parameters: [{$ref: "#/components/parameters/force"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [backends]
              properties:
                backends:
                  type: array
                  maxItems: 256
                  items:
                    type: object
                    required: [address]
                    properties:
                      address: {$ref: "#/components/schemas/Address"}
                      weight: {$ref: "#/components/schemas/Weight"}
                      priority: {$ref: "#/components/schemas/Priority"}
                      max_connections: {$ref: "#/components/schemas/MaxConnections"}
      responses:
        "200": {$ref: "#/components/responses/Change"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "409": {$ref: "#/components/responses/NoneLeft"}
        "413": {$ref: "#/components/responses/TooLarge"}
  /v1/backends/{address}:
    parameters: [{$ref: "#/components/parameters/address"}]
    get:
      operationId: getBackend
      summary: The backends that the address or name stands for.
      responses:
        "200": {$ref: "#/components/responses/Backends"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "404": {$ref: "#/components/responses/NoBackend"}
    put:
      operationId: addBackend
      summary: Add a backend, or change its share. A drain stays in place.
      parameters:
        - {name: weight, in: query, schema: {$ref: "#/components/schemas/Weight"}}
        - {name: priority, in: query, schema: {$ref: "#/components/schemas/Priority"}}
        - {name: max_connections, in: query, schema: {$ref: "#/components/schemas/MaxConnections"}}
      responses:
        "200": {$ref: "#/components/responses/Change"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "413": {$ref: "#/components/responses/TooLarge"}
    delete:
      operationId: removeBackend
      summary: Remove a backend. An absent one is success.
      parameters:
        - name: close
          in: query
          description: Reset its open connections, which otherwise finish.
          schema: {type: boolean, default: false}
        - {$ref: "#/components/parameters/force"}
      responses:
        "200": {$ref: "#/components/responses/Change"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "409": {$ref: "#/components/responses/NoneLeft"}
        "413": {$ref: "#/components/responses/TooLarge"}
  /v1/backends/{address}/drain:
    parameters: [{$ref: "#/components/parameters/address"}]
    post:
      operationId: drainBackend
      summary: Give a backend no new connections.
      parameters:
        - name: deadline
          in: query
          description: Close its open connections evenly over this time.
          schema: {$ref: "#/components/schemas/Duration"}
        - {$ref: "#/components/parameters/force"}
      responses:
        "200": {$ref: "#/components/responses/Change"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "404": {$ref: "#/components/responses/NoBackend"}
        "409": {$ref: "#/components/responses/NoneLeft"}
        "413": {$ref: "#/components/responses/TooLarge"}
    delete:
      operationId: undrainBackend
      summary: End a backend's drain.
      responses:
        "200": {$ref: "#/components/responses/Change"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "404": {$ref: "#/components/responses/NoBackend"}
        "413": {$ref: "#/components/responses/TooLarge"}
  /v1/reset:
    post:
      operationId: reset
      summary: Forget runtime changes, and go back to the config.
      parameters: [{$ref: "#/components/parameters/force"}]
      responses:
        "200": {$ref: "#/components/responses/Change"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "409": {$ref: "#/components/responses/NoneLeft"}
        "413": {$ref: "#/components/responses/TooLarge"}
  /v1/rebalance:
    post:
      operationId: rebalance
      summary: Close what each backend holds beyond its weighted share.
      parameters:
        - name: over
          in: query
          description: Spread the closes over this time, by default one minute.
          schema: {$ref: "#/components/schemas/Duration"}
        - name: fail-back
          in: query
          description: Also move clients from worse priorities to the best that is ready.
          schema: {type: boolean, default: false}
      responses:
        "200":
          description: The closes have begun. Each backend's `closing` shows what is left.
          content:
            application/json:
              schema:
                type: object
                required: [closing]
                properties: {closing: {$ref: "#/components/schemas/Count"}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "409":
          description: The balancing method is not `least-conn`.
          content: &error {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
        "413": {$ref: "#/components/responses/TooLarge"}
  /v1/reload:
    post:
      operationId: reload
      summary: Apply a new config and binary, and lose no connection.
      responses:
        "200":
          description: The new program is serving.
          content:
            application/json:
              schema:
                type: object
                required: [version, reloads]
                properties:
                  version: {type: string}
                  reloads: {$ref: "#/components/schemas/Count"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "500": {description: It failed and apilb serves as before., content: *error}
        "501": {description: This apilb is a library in another program., content: *error}
        "503": {description: apilb is stopping or out of descriptors., content: *error}

components:
  parameters:
    address:
      name: address
      in: path
      required: true
      description: Percent-encode the slashes of a URL.
      schema: {$ref: "#/components/schemas/Address"}
    force:
      name: force
      in: query
      description: Go ahead even if no usable backend would be left.
      schema: {type: boolean, default: false}

  responses:
    Ok:
      description: It is so.
      content: {text/plain: {schema: {const: ok}}}
    Change:
      description: The change is in force.
      content: {application/json: {schema: {$ref: "#/components/schemas/Change"}}}
    Backends:
      description: The backends.
      content:
        application/json:
          schema:
            type: object
            required: [backends]
            properties:
              backends: {type: array, items: {$ref: "#/components/schemas/Backend"}}
    BadRequest:
      description: A malformed or unknown parameter, apilb's own frontend, or over 256 backends.
      content: *error
    NoBackend: {description: There is no such backend., content: *error}
    NoneLeft: {description: It would leave no usable backend and is not forced., content: *error}
    TooLarge: {description: The body is over 1 MiB., content: *error}
    Unavailable: {description: It is not so., content: *error}

  schemas:
    Address:
      type: string
      description: "`HOST[:PORT]`, `[V6]:PORT` or `https://HOST:PORT`."
      examples: ["192.0.2.11:6443", cp-1]
    Duration:
      type: string
      description: "`0`, or numbers with units, up to `720h`."
      examples: [30s, 1h30m]
    Weight:
      type: integer
      minimum: 1
      maximum: 1000
      description: Its share of the load. Left out, it stays as it was, or is 1.
    Priority:
      type: integer
      minimum: 0
      maximum: 1000
      description: Among equally healthy backends the lowest wins. Left out, it stays, or is 0.
    MaxConnections:
      type: integer
      minimum: 0
      maximum: 4194304
      description: Its own limit. 0 leaves that to the flags. Left out, it stays, or is 0.
    Count: {type: integer, minimum: 0}
    Seconds: {type: number, minimum: 0}
    Error:
      type: object
      required: [error]
      properties: {error: {type: string, minLength: 1, description: The cause and the remedy.}}
    Change:
      type: object
      required: [changed, persisted]
      properties:
        changed: {type: boolean, description: False if it was so already.}
        persisted: {type: boolean, description: Whether the state file holds it.}
        warning: {type: string, description: Why it is not persisted.}
    Status:
      type: object
      required: [version, engine, workers, max_connections, admin_address, stopping, reloads,
                 uptime_seconds, frontends, backends, warnings]
      properties:
        version: {type: string}
        engine: {enum: [io_uring, epoll]}
        workers: {$ref: "#/components/schemas/Count"}
        max_connections: {$ref: "#/components/schemas/Count", description: The limit in force.}
        admin_address: {type: string, description: As bound. Empty without an admin port.}
        stopping: {type: boolean}
        reloads: {$ref: "#/components/schemas/Count", description: That succeeded.}
        uptime_seconds: {$ref: "#/components/schemas/Seconds"}
        frontends: {type: array, items: {$ref: "#/components/schemas/Frontend"}}
        backends: {type: array, items: {$ref: "#/components/schemas/Backend"}}
        warnings: {type: array, items: {$ref: "#/components/schemas/Warning"}}
    Warning:
      type: object
      required: [kind, message]
      properties:
        kind: {type: string, description: troubleshooting.md lists them. More may be added.}
        message: {type: string, description: The cause and the remedy.}
    Frontend:
      type: object
      required: [name, address, connections, connections_total]
      properties:
        name: {type: string}
        address:
          type: string
          description: As bound. Several sockets from systemd have commas between them.
        connections: {$ref: "#/components/schemas/Count"}
        connections_total: {$ref: "#/components/schemas/Count"}
    Backend:
      type: object
      required: [address, name, health, reason, intent, source, weight, priority, max_connections,
                 usable, connections, connections_total, closing, health_age_seconds]
      properties:
        address: {type: string, description: "`IP:PORT`, or `NAME:PORT` while unresolved."}
        name: {type: string, description: The host name that gave the address. May be empty.}
        health:
          enum: [ready, unknown, unauthorized, unready, stopping, refused, unreachable, untrusted,
                 unresolved]
        reason: {type: string, description: Why it is not ready. May quote the backend.}
        intent: {enum: [active, draining, removed]}
        source: {enum: [api, config, discovery]}
        weight: {$ref: "#/components/schemas/Weight"}
        priority: {$ref: "#/components/schemas/Priority"}
        max_connections: {$ref: "#/components/schemas/MaxConnections"}
        usable:
          type: boolean
          description: Active, and `ready`, `unknown`, `unauthorized` or `unready`.
        connections: {$ref: "#/components/schemas/Count"}
        connections_total: {$ref: "#/components/schemas/Count"}
        closing: {$ref: "#/components/schemas/Count", description: Those that apilb will close.}
        health_age_seconds: {$ref: "#/components/schemas/Seconds"}
        drain_seconds_left:
          $ref: "#/components/schemas/Seconds"
          description: Only during a drain with a deadline.
        suspect:
          type: string
          description: Only while it fails clients although its probes pass. Says how.
        restarted:
          type: boolean
          description: Only during a drain. It is ready again, having been down since that began.
    Connection:
      type: object
      required: [frontend, client, backend, age_seconds, bytes_to_backend, bytes_to_client]
      properties:
        frontend: {type: string}
        client: {type: string}
        backend: {type: string, description: Empty between two attempts.}
        age_seconds: {$ref: "#/components/schemas/Seconds"}
        bytes_to_backend: {$ref: "#/components/schemas/Count"}
        bytes_to_client: {$ref: "#/components/schemas/Count"}
