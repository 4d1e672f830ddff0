"""What runs inside torch's dispatcher. Importing any of its modules imports torch."""
