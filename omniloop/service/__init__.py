"""What every omniloop service has: a token check, health, reflection, logs and a command."""
