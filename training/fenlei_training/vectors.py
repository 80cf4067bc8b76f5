"""The word vectors that training starts from."""

import numpy as np
from gensim.models import Word2Vec

from fenlei.engine import Floats
from fenlei.tokenizer.vocabulary import PADDING_ID, Vocabulary
from fenlei_training.settings import Settings
from fenlei_training.vocabulary import spell_words

# Small sets are read up to ten times, large ones until about this many tokens have passed.
_TOKENS_TO_READ = 2_500_000
# Gensim ignores what follows this many words in a text.
_LONGEST_SENTENCE = 10_000


def learn_vectors(
    texts: list[list[int]], vocabulary: Vocabulary, settings: Settings, seed: int
) -> Floats:
    """Skip-gram vectors from the texts themselves, read by word and, if Chinese, by character."""
    spellings = spell_words(vocabulary)
    spelled = [[each for word in ids for each in spellings.get(word, [word])] for ids in texts]
    sentences = [
        ids[start : start + _LONGEST_SENTENCE]
        for ids in (*texts, *(new for new, old in zip(spelled, texts, strict=True) if new != old))
        for start in range(0, len(ids), _LONGEST_SENTENCE)
    ]
    learned = Word2Vec(
        [[vocabulary.words[word] for word in ids] for ids in sentences],
        vector_size=settings.vector_width,
        sg=1,
        window=8,
        min_count=1,
        epochs=min(10, max(1, round(_TOKENS_TO_READ / sum(map(len, sentences))))),
        seed=seed,
        workers=1,  # With more, the same seed would give other vectors.
    ).wv
    found = learned.vectors - learned.vectors.mean(axis=0)
    table = np.random.default_rng(seed).normal(0, 0.2, (len(vocabulary), settings.vector_width))
    table[vocabulary.look_up(learned.index_to_key)] = found / (found.std() + 1e-9)
    table[PADDING_ID] = 0
    return (table * settings.vector_scale).astype(np.float32)
