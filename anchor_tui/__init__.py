"""A live kanban and orchestrator for a fleet of coding models."""

__version__ = "0.2.0"
