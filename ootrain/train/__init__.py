"""Training: passes over a store feed a workset, on which one grower makes every tree."""
