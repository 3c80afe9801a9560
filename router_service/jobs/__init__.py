"""The router does its background work here. Each job sleeps until it has something to do."""
