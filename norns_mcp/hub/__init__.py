"""Plugins, the tool catalogue, authorization, secrets, remote writes and background jobs."""
