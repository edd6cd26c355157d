"""A report in each of the formats that `tigon check` prints."""
