"""Headless runs: an MCP client that gives each stage to a fresh agent process."""
