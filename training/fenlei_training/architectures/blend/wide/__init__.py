"""The linear ("wide") part of `blend`: weights for words, character n-grams and bigrams."""
