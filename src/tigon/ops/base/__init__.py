"""The families of primitives, conversion, shaping and effects: what every other op is built on."""
