"""Tests of the real binary on loopback, with stand-in backends."""
