from norns_mcp.cli.main import main

main()
