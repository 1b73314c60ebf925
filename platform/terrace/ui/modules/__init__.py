"""The pages of private modules."""
