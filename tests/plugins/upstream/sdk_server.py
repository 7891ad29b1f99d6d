"""An upstream built on the official SDK, which speaks both eras."""

from mcp.server.mcpserver import MCPServer


def build():
    server = MCPServer("sdk", log_level="WARNING")

    @server.tool()
    async def echo(text: str) -> str:
        """Says it back."""
        return text

    return server


if __name__ == "__main__":
    build().run()
