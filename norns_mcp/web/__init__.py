"""The Control Room and its REST API."""
