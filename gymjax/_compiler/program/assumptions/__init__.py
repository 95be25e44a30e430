"""What a program took as given, and finding where another env differs from that."""
