"""The sources of word vectors: pretrained encoders, files and the user's own texts."""
