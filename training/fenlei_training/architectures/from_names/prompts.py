"""Writes a label's name as short sentences, which an encoder places nearer to texts than a word."""

from fenlei.tokenizer.vocabulary import is_chinese

_ENGLISH = ("{}", "this is about {}", "topic: {}", "a text on {}", "{} related")
_CHINESE = ("{}", "这是关于{}的", "主题：{}", "一篇关于{}的文章", "{}相关内容")


def make_prompts(phrase: str) -> list[str]:
    templates = _CHINESE if any(map(is_chinese, phrase)) else _ENGLISH
    return [each.format(phrase) for each in templates]
