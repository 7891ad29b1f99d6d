"""Norns: a Kanban board for coding agents, with gates that only a human can open."""

__version__ = "0.1.0"
