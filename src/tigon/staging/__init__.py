"""From Python functions to the IR: `function`, `batch`, and the conversion of syntax."""
