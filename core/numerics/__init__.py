"""Matrix products, moments, covariances and distributions that several methods share."""
