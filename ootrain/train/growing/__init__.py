"""One tree: the workset that it grows on, its gradients, its splits and its leaves."""
