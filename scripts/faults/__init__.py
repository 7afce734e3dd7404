"""Seeded trials of kills and damage. The tests run a few of each, and these scripts run many."""
