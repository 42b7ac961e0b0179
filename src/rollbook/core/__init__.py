"""What every stage shares: the episode record, the policy protocol, seeds, manifests, errors."""
