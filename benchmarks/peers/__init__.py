"""What a user might choose in place of fenlei."""
