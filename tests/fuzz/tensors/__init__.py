"""Well-typed tensor programs under random transforms, against eager execution."""
