"""firmlog against its peers. Start it with bench/peers/run."""
