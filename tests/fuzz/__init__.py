"""Random programs under random transforms, against eager execution. See `docs/architecture.md`."""
