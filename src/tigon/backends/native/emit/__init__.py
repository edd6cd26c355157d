"""What every emitter builds on: memory access, arrays, frames, tiles, outlining, vector maths."""
