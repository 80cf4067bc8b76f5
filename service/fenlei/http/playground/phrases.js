// What the playground says, in each language.

// Keeps a right-to-left name from reordering the sentence around it.
export const isolated = (name) => `\u2068${name}\u2069`;

export const PHRASES = {
  en: {
    docs: "API", otherLanguage: "中文", model: "Model", key: "Key, if it needs one", text: "Text",
    classify: "Classify", busy: "Classifying…", noText: "Type a text to classify.",
    explain: "Explain", shade: "Shade words by", contribution: "contribution", weight: "weight",
    request: "This request as", copy: "Copy", copied: "Copied", selected: "Selected",
    unknown_text: "The model knows no word in this text.", low_score: "No label reaches its threshold.",
    threshold: (percent) => `threshold ${percent}`,
    "single-label": "A label with a threshold is given once it reaches it, even if another scores higher, and never below it.",
    "multi-label": "Every label that reaches its threshold is given.",
    blend: "Decided by the cascade’s first stage, blend.",
    transformer: "Decided by the cascade’s second stage, the transformer.",
    of_weight: () => "Where the model looked. It says nothing about for or against.",
    of_contribution: (label) => `Orange words pushed toward ${isolated(label)}, and blue ones against it.`,
    needsKey: "This server needs its key. Enter it.",
    wrongKey: "This key is wrong. Enter the one that the server was started with.",
    unreachable: "The server cannot be reached. Check that it is running, and try again.",
    timeout: (seconds) => `The server did not answer within ${seconds} seconds. Try again.`,
    foreignReply: (status) => `The reply, with status ${status}, did not come from fenlei. Check the gateway or proxy in front of it.`,
    noModels: "The server has no model. Put one in its models’ folder.",
    removed: (name) => `The model ${isolated(name)} is no longer served. Choose another.`,
  },
  zh: {
    docs: "接口文档", otherLanguage: "English", model: "模型", key: "密钥（如需要）", text: "文本",
    classify: "分类", busy: "正在分类…", noText: "请输入要分类的文本。",
    explain: "解释标签", shade: "词语着色依据", contribution: "贡献", weight: "权重",
    request: "本次请求的代码", copy: "复制", copied: "已复制", selected: "已选中",
    unknown_text: "模型不认识这段文本中的任何词。", low_score: "没有标签达到阈值。",
    threshold: (percent) => `阈值 ${percent}`,
    "single-label": "设有阈值的标签一旦达到阈值就会被选中，即使其他标签得分更高；未达到则不会被选中。",
    "multi-label": "所有达到阈值的标签都会被选中。",
    blend: "由级联模型的第一级（blend）判定。",
    transformer: "由级联模型的第二级（transformer）判定。",
    of_weight: () => "模型关注的位置，不区分支持或反对。",
    of_contribution: (label) => `橙色的词支持“${isolated(label)}”，蓝色的词反对。`,
    needsKey: "此服务器需要密钥，请输入。",
    wrongKey: "密钥错误，请输入启动服务器时设置的密钥。",
    unreachable: "无法连接服务器，请确认它正在运行后重试。",
    timeout: (seconds) => `服务器在 ${seconds} 秒内没有响应，请重试。`,
    foreignReply: (status) => `状态码为 ${status} 的响应并非来自 fenlei，请检查它前面的网关或代理。`,
    noModels: "服务器上没有模型，请在模型文件夹中放入一个。",
    removed: (name) => `模型“${isolated(name)}”已下线，请另选一个。`,
  },
};
