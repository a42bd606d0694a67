"""The headless engine: all of the product's rules, with no terminal attached."""
