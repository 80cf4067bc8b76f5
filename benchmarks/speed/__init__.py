"""How fast fenlei is, beside its peers."""
