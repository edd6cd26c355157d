"""The public entry points: `function`, `batch`, `custom_gradient` and `cluster`."""
