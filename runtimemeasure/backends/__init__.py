"""Put a mark on a clock, and say how far apart two marks are."""
