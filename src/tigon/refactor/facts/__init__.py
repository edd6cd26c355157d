"""From the interpreter's record to facts about each function, with the lines that show them."""
