"""What a site keeps between patients."""
