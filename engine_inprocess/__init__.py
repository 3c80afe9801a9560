"""The "in-process" engine: the agent loop of DeepSeek Harness (dsh), hosted by our plugin."""
