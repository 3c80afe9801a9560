"""All that engines share. An engine is a driver and a translator on top of this."""
