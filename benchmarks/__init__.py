"""What omniloop costs, measured beside the bare engines. Run it with `make bench`."""
