"""A transformer for few labelled rows or none, made from the labels' names and a pool of texts."""
