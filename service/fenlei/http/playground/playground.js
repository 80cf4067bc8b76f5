// Texts and labels reach the page only as text nodes, never as markup.
const PHRASES = {
  en: {
    docs: "API", otherLanguage: "中文", model: "Model", key: "Key, if it needs one", text: "Text",
    classify: "Classify", shade: "Shade words by", contribution: "contribution", weight: "weight",
    request: "This request as", copy: "Copy", copied: "Copied", selected: "Selected",
    unknown_text: "The model knows no word in this text.", low_score: "No label scores high enough.",
    unreachable: "The server does not answer.", unauthorized: "This server needs its key. Enter it.",
    of_weight: () => "Where the model looked. It says nothing about for or against.",
    of_contribution: (label) =>
      `Orange words pushed toward ${label}; blue ones against it. Pick a label to explain it.`,
  },
  zh: {
    docs: "接口文档", otherLanguage: "English", model: "模型", key: "密钥（如需要）", text: "文本",
    classify: "分类", shade: "词语着色依据", contribution: "贡献", weight: "权重",
    request: "本次请求的代码", copy: "复制", copied: "已复制", selected: "已选中",
    unknown_text: "模型不认识这段文本中的任何词。", low_score: "没有标签达到阈值。",
    unreachable: "服务器没有响应。", unauthorized: "此服务器需要密钥，请输入。",
    of_weight: () => "模型关注的位置，不区分支持或反对。",
    of_contribution: (label) => `橙色的词支持“${label}”，蓝色的词反对。点选其他标签可查看它的解释。`,
  },
};
const EXAMPLES = {
  "banking-en": "The machine swallowed my card and gave me no cash",
  "papers-zh": "2型糖尿病患者血糖控制的临床观察",
};
const TYPING_PAUSE_MS = 250;

const $ = (id) => document.getElementById(id);
const picked = (name) => document.querySelector(`[name=${name}]:checked`).value;
const say = (phrase) => PHRASES[language][phrase];
let language = navigator.language.startsWith("zh") ? "zh" : "en";
let explain, shown, typing;
let latest = 0;

function element(name, properties = {}, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

function requestBody() {
  return { model: $("model").value, text: $("text").value, top_k: 5, offsets: "utf16", explain };
}

async function call(path, body) {
  const key = $("key").value.trim();
  if (/[^!-~]/.test(key)) throw new Error(say("unauthorized"));
  const headers = key ? { authorization: `Bearer ${key}` } : {};
  const post = body ? { method: "POST", body: JSON.stringify(body) } : {};
  const reply = await fetch(path, { headers, ...post }).then((each) => each.json()).catch(() => null);
  if (!reply) throw new Error(say("unreachable"));
  if (reply.error) throw new Error(say(reply.error.code) ?? reply.error.message);
  return reply;
}

async function listModels() {
  const listed = await call("models");
  const names = listed.models.map((model) => model.name);
  const chosen = [$("model").value, listed.default, names[0]].find((name) => names.includes(name));
  $("model").replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
  offerExample();
}

function offerExample() {
  const isUntouched = ["", ...Object.values(EXAMPLES)].includes($("text").value);
  if (isUntouched && Object.hasOwn(EXAMPLES, $("model").value)) {
    $("text").value = EXAMPLES[$("model").value];
  }
}

async function refresh({ withModels = false } = {}) {
  clearTimeout(typing);
  const turn = ++latest;
  let answer, failure = "";
  try {
    if (withModels || !$("model").value) await listModels();
    const body = requestBody();
    if (body.text.trim()) answer = { text: body.text, result: await call("attention", body) };
  } catch (error) {
    failure = error.message;
  }
  if (turn !== latest) return;
  shown = answer;
  $("error").textContent = failure;
  showAnswer();
  showCode();
}

function showAnswer() {
  const result = shown?.result;
  $("verdict").textContent = !result ? "" : say(result.reason) ?? (result.labels ?? [result.label]).join(", ");
  $("details").hidden = !result?.top.length;
  if ($("details").hidden) return;
  const hadFocus = $("bars").contains(document.activeElement);
  $("bars").replaceChildren(...result.top.map((each) => bar(each, each.label === result.explains)));
  if (hadFocus) $("bars").querySelector("[aria-pressed=true]")?.focus();
  showWords(shown.text, result.tokens, picked("shading"));
  $("legend").textContent = say(`of_${picked("shading")}`)(result.explains);
}

function bar({ label, score }, isExplained) {
  const fill = element("i");
  fill.style.width = `${100 * score}%`;
  const onclick = () => {
    explain = label;
    refresh();
  };
  const texts = [label, `${(100 * score).toFixed(1)}%`].map((text) => element("span", {}, text));
  const button = element("button", { type: "button", className: "bar", onclick }, ...texts, fill);
  button.setAttribute("aria-pressed", isExplained);
  return button;
}

function showWords(text, tokens, field) {
  const strongest = tokens.reduce((most, token) => Math.max(most, Math.abs(token[field])), 1e-9);
  const words = new DocumentFragment();
  let position = 0;
  for (const token of tokens) {
    const share = token[field] / strongest;
    const mark = element("mark", { title: token[field].toFixed(2) }, text.slice(token.start, token.end));
    mark.style.background = `rgb(${share < 0 ? "52 140 219" : "245 140 30"} / ${0.7 * Math.abs(share)})`;
    mark.classList.toggle("against", share < -0.1);
    words.append(text.slice(position, token.start), mark);
    position = token.end;
  }
  words.append(text.slice(position));
  $("words").replaceChildren(words);
}

// The key is read from the environment, so that copied code never holds it.
const SNIPPETS = {
  curl(url, json, hasKey) {
    const quote = (text) => `'${text.replaceAll("'", `'\\''`)}'`;
    const key = hasKey ? ' -H "Authorization: Bearer $FENLEI_API_KEY"' : "";
    return `curl ${quote(url)}${key} \\\n  -d ${quote(json)}`;
  },
  javascript: (url, json, hasKey) => [
    `const reply = await fetch(${JSON.stringify(url)}, {`,
    `  method: "POST",`,
    ...(hasKey ? ["  headers: { authorization: `Bearer ${process.env.FENLEI_API_KEY}` },"] : []),
    `  body: JSON.stringify(${json}),`,
    "});",
    "console.log(await reply.json());",
  ].join("\n"),
  python: (url, json, hasKey) => [
    `${hasKey ? "import os\n" : ""}import requests\n`,
    "reply = requests.post(",
    `    ${JSON.stringify(url)},`,
    ...(hasKey ? [`    headers={"Authorization": "Bearer " + os.environ["FENLEI_API_KEY"]},`] : []),
    `    json=${json},`,
    ")",
    "print(reply.json())",
  ].join("\n"),
};

function showCode() {
  const url = new URL("attention", location.href);
  const json = JSON.stringify(requestBody());
  $("code").textContent = SNIPPETS[picked("client")](url.origin + url.pathname, json, !!$("key").value);
  $("copy").textContent = say("copy");
}

async function copyCode() {
  try {
    await navigator.clipboard.writeText($("code").textContent);
    $("copy").textContent = say("copied");
  } catch { // Browsers keep the clipboard from pages on plain HTTP, localhost aside.
    getSelection().selectAllChildren($("code"));
    $("copy").textContent = say("selected");
  }
}

function translate() {
  document.documentElement.lang = language;
  for (const each of document.querySelectorAll("[data-say]")) each.textContent = say(each.dataset.say);
}

$("form").onsubmit = (event) => {
  event.preventDefault();
  refresh({ withModels: true });
};
$("text").oninput = (event) => {
  explain = undefined;
  clearTimeout(typing);
  if (!event.isComposing) typing = setTimeout(refresh, TYPING_PAUSE_MS);
};
$("text").addEventListener("compositionend", () => refresh());
$("text").onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("form").requestSubmit();
};
$("model").onchange = () => {
  explain = undefined;
  offerExample();
  refresh();
};
$("key").onchange = () => refresh({ withModels: true });
$("shading").onchange = showAnswer;
$("client").onchange = showCode;
$("copy").onclick = copyCode;
$("language").onclick = () => {
  language = language === "en" ? "zh" : "en";
  translate();
  refresh();
};
translate();
refresh();
