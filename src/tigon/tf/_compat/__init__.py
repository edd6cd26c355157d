"""What makes Tigon pass for TensorFlow: import hooks, patches, and settings without effect."""
