"""Checks one request against the limits and against what its model can do."""

from itertools import accumulate

from fenlei.classifier import Classifier
from fenlei.inference.options import Options
from fenlei.serving.errors import RequestError, too_large
from fenlei.serving.settings import Settings
from fenlei.tokenizer import cut_pieces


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
    # A slow model lowers the default, so that its largest request can finish during a shutdown.
    if model.max_request_characters and name not in settings.model_fields_set:
        limit = min(limit, model.max_request_characters // (4 if is_attention else 1))
    if characters > limit:
        raise too_large(f"The request has {characters:,} characters", limit, name.replace("_", "-"))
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
