"""Follows animals through videos, and turns videos into model inputs. No torch."""
