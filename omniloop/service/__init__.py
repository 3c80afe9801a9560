"""The gRPC plumbing that services and clients share: channels, statuses, tokens and logs."""
