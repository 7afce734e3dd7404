"""Out-of-core gradient-boosted trees."""
