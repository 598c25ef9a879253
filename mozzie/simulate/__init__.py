"""Simulated photos and videos, with known answers."""
