"""Getting training and inference done, on this machine or on a worker of the `gpu` pool."""
