"""The linear part of `blend`: weights for words, runs of characters and pairs."""
