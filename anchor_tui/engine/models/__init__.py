"""Which model deserves the work: benchmarks, the ledger's verdict, and routing."""
