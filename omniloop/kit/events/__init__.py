"""The kit turns a translator's reports into events here, and holds them for the router."""
