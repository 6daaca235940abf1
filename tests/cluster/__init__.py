"""Tests that need a network namespace, most of them with real kube-apiservers."""
