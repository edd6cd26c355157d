"""What users and other libraries call: operators, methods, protocols, and ops by name."""
