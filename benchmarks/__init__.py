"""These measure what omniloop costs, beside the bare engines. Run them with `make bench`."""
