"""The store: binned features on disk as a Zarr v3 group. `layout` describes the format."""
