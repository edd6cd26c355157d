"""The formats of input pipelines: files, records, examples, CSV and images."""
