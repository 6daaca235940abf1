"""What a relay costs in CPU, latency and memory: the loads, and the runs that measure them."""
