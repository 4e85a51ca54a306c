"""What people decide about images, eyes and patients."""
