"""The operations that an outside agent can call, through MCP or the command line."""
