"""Have a model write plans from an idea, a rough task or a whole spec."""
