"""The relay carries an engine's model calls to their routes.

An agent gets a loopback URL, and a token that is good for its own route only. So it never holds a
key, and what a provider needs is written once: keys, proxies, retries, translation and cost.
"""
