"""A run whose loop works on a cluster's node, while its lease, journal and slots stay at home."""
