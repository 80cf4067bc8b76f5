"""Learns word vectors from the user's own texts, with gensim."""

from fenlei.errors import SettingError
from fenlei.inference.engine import Floats
from fenlei.tokenizer.vocabulary import Vocabulary
from fenlei_training.data.vocabulary import spell_words
from fenlei_training.settings import Settings

# Small sets get up to ten epochs. Large ones stop after about this many tokens.
_TOKENS_TO_READ = 2_500_000
# CBOW makes one update for a token where skip-gram makes several, so it gets more passes.
_CBOW_PASSES = 4
# Gensim ignores what follows this many words in a text.
_LONGEST_SENTENCE = 10_000


def learn_vectors(
    texts: list[list[int]], vocabulary: Vocabulary, method: str, settings: Settings, seed: int
) -> dict[str, Floats]:
    """Train word2vec. Chinese is given both by word and by character, as a model reads both."""
    try:
        from gensim.models import Word2Vec
    except ImportError as error:
        raise SettingError(
            "Learning word vectors needs gensim. In fenlei's source folder, run `python "
            "scripts/install_gensim.py`. Or take the vectors from --pretrained 'auto' or --vectors."
        ) from error
    spellings = spell_words(vocabulary)
    spelled = ([each for word in ids for each in spellings.get(word, [word])] for ids in texts)
    sentences = [
        [vocabulary.words[word] for word in ids[start : start + _LONGEST_SENTENCE]]
        for ids in (*texts, *(new for new, old in zip(spelled, texts, strict=True) if new != old))
        for start in range(0, len(ids), _LONGEST_SENTENCE)
    ]
    passes = min(10, max(1, round(_TOKENS_TO_READ / sum(map(len, sentences)))))
    learned = Word2Vec(
        sentences,
        vector_size=settings.vector_width,
        sg=method == "skip-gram",
        window=8,
        min_count=1,
        epochs=settings.vector_epochs or passes * (_CBOW_PASSES if method == "cbow" else 1),
        seed=seed,
        workers=1,  # With more workers, a seed would not reproduce the vectors.
    ).wv
    return dict(zip(learned.index_to_key, learned.vectors, strict=True))
