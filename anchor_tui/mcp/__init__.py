"""The three MCP servers. They only call the engine, and hold no rules of their own."""
