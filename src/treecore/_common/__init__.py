"""Utilities that know nothing of trees."""
