"""Throwaway Debian systems that boot a real systemd."""
