"""What messages are made of: text, images, JSON values, ids and usage."""
