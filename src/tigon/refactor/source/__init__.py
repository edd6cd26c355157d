"""From paths to parsed modules: finding files, decoding them, scopes and imports."""
