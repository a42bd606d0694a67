"""Choosing between models: benchmarks, fitness from the ledger, and routing."""
