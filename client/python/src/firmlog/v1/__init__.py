"""The messages of firmlog.proto, as scripts/generate makes them."""
