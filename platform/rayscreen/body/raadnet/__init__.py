"""RaadNet, the zone classifier."""
