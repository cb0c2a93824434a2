"""`gatewright watch` turns labelled issues into runs and pull requests, and follows them within a daily budget."""
