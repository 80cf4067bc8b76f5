"""Checks one request against the limits and against what its model can do."""

import re
from itertools import accumulate, chain, islice

from fenlei.classifier import Classifier
from fenlei.inference.options import Options
from fenlei.serving.errors import RequestError, too_large
from fenlei.serving.settings import Settings
from fenlei.tokenizer import cut_pieces

# Roughly what an encoder makes one subword of, erring toward more.
_find_subwords = re.compile(r"[A-Za-z]{1,5}|\S").finditer
# An explanation takes a backward pass too, and both again if another label wins.
_ATTENTION_COST = 3


def check_request(
    model: Classifier, texts: list[str], options: Options, settings: Settings
) -> None:
    if len(texts) > settings.max_texts:
        raise too_large(f"The request has {len(texts):,} texts", settings.max_texts, "max-texts")
    characters = sum(map(len, texts))
    if characters > settings.max_text_characters:
        for position, text in enumerate(texts, 1):
            if len(text) > settings.max_text_characters:
                cause = f"Text {position} has {len(text):,} characters"
                raise too_large(cause, settings.max_text_characters, "max-text-characters")
    is_attention = options.job == "attention"
    name = "max_attention_characters" if is_attention else "max_request_characters"
    limit = getattr(settings, name)
    if characters > limit:
        raise too_large(f"The request has {characters:,} characters", limit, name.replace("_", "-"))
    if model.has_transformer:
        _check_transformer_work(model, texts, is_attention, settings.max_transformer_tokens)
    if options.thresholds or options.explain is not None or options.matrix:
        try:
            options.check(model.manifest)
        except ValueError as error:
            raise RequestError("bad_field", str(error)) from None
    if options.matrix:
        # A matrix is quadratic in its tokens, so count them, but only as far as the limit.
        counts = (len(model.tokenizer.words(piece)) for text in texts for piece in cut_pieces(text))
        if any(total > settings.max_matrix_tokens for total in accumulate(counts)):
            cause = "The request has too many tokens for 'matrix'"
            raise too_large(cause, settings.max_matrix_tokens, "max-matrix-tokens")


def _check_transformer_work(
    model: Classifier, texts: list[str], is_attention: bool, limit: int
) -> None:
    """Assume that every text is sent on, so that any request can finish during a shutdown."""
    cost = model.manifest.stages[-1].relative_cost if model.device == "cpu" else 1
    limit = max(1, limit // cost // (_ATTENTION_COST if is_attention else 1))
    if cascade := model.manifest.cascade:
        texts = [text for text in texts if len(text) <= cascade.max_characters]
    if sum(map(len, texts)) > limit:
        subwords = chain.from_iterable(map(_find_subwords, texts))
        if any(islice(subwords, limit, None)):
            cause = "The request has too many tokens for the model's transformer"
            raise too_large(cause, limit, "max-transformer-tokens")
