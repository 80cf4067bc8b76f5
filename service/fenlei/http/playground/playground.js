// Runs the playground. Texts and labels reach the page only as text nodes, never as markup.
import { PHRASES, isolated } from "./phrases.js";
import { SNIPPETS } from "./snippets.js";

const EXAMPLES = new Map([
  ["banking-en", "The machine swallowed my card and gave me no cash"],
  ["papers-zh", "2型糖尿病患者血糖控制的临床观察"],
]);
const TYPING_PAUSE_MS = 250, TIMEOUT_SECONDS = 30, BARS = 5, QUOTED_CHARACTERS = 200;

const $ = (id) => document.getElementById(id);
const picked = (name) => document.querySelector(`[name=${name}]:checked`).value;
const say = (phrase) => PHRASES[language][phrase];
const percent = (share, decimals = 1) => `${(100 * share).toFixed(decimals)}%`;
const chosenModel = () => models.find((model) => model.name === $("model").value);
let language = navigator.language.startsWith("zh") ? "zh" : "en";
let models = [];
let explain, shown, typing, openRequest;

function element(name, properties = {}, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

// A long name may wrap after its underscores.
function labelName(label) {
  return element("bdi", {}, ...label.split(/(?<=_)/).flatMap((part) => [part, element("wbr")]));
}

function requestBody() {
  return { model: $("model").value || undefined, text: $("text").value, explain };
}

// Returns the reply if it has the list `expected`, and otherwise throws what the user should read.
async function call(path, expected, signal, body) {
  const key = $("key").value.trim();
  if (/[^!-~]/.test(key)) throw new Error(say("wrongKey"));
  const headers = key ? { authorization: `Bearer ${key}` } : {};
  const post = body ? { method: "POST", body: JSON.stringify(body) } : {};
  let response, text, reply;
  try {
    response = await fetch(path, { headers, signal, ...post });
    text = await response.text();
    reply = JSON.parse(text);
  } catch {
    if (signal.aborted) throw new Error(say("timeout")(TIMEOUT_SECONDS));
    if (text === undefined) throw new Error(say("unreachable"));
  }
  if (response.ok && Array.isArray(reply?.[expected])) return reply;
  const { code, message } = reply?.error ?? {};
  if (code === "unauthorized") throw new Error(say(key ? "wrongKey" : "needsKey"));
  if (typeof code === "string" && typeof message === "string") throw new Error(message, { cause: code });
  const quoted = text.trimStart().startsWith("<") ? "" : text.slice(0, QUOTED_CHARACTERS);
  throw new Error(`${say("foreignReply")(response.status)}\n${quoted}`.trim());
}

// A chosen model that has gone stays chosen, so that no other answers in its name.
async function listModels(signal) {
  const listed = await call("models", "models", signal);
  models = listed.models;
  const names = models.map((model) => model.name);
  const before = $("model").value;
  const chosen = before || (names.includes(listed.default) ? listed.default : names[0]);
  if (!chosen) throw new Error(say("noModels"));
  const options = [...new Set([...names, chosen])].map((name) =>
    element("option", { value: name, selected: name === chosen, disabled: !names.includes(name) }, name));
  $("model").replaceChildren(...options);
  if (!before) offerExample();
  if (!chosenModel()) throw new Error(say("removed")(chosen));
  if (!chosenModel().labels.includes(explain)) explain = undefined;
}

// The example is selected, so that typing replaces it.
function offerExample() {
  const isUntouched = ["", ...EXAMPLES.values()].includes($("text").value);
  if (isUntouched && EXAMPLES.has($("model").value)) {
    $("text").value = EXAMPLES.get($("model").value);
    $("text").setSelectionRange(0, $("text").value.length);
  }
}

async function classify(signal, withModels) {
  if (withModels || !chosenModel()) await listModels(signal);
  showCode();
  const body = { ...requestBody(), top_k: chosenModel().labels.length, offsets: "utf16" };
  if (!body.text.trim()) return undefined;
  try {
    const result = await call("attention", "tokens", signal, body);
    // A new version may have other labels and thresholds.
    if (withModels || result.version === chosenModel().version) return { text: body.text, model: chosenModel(), result };
  } catch (error) {
    if (withModels || !["unknown_model", "bad_field"].includes(error.cause)) throw error;
  }
  return classify(signal, true);
}

// From now on, the answer on the page and any that is on its way are out of date.
function markBusy() {
  clearTimeout(typing);
  openRequest?.abort();
  $("answer").ariaBusy = true;
  $("status").textContent = say("busy");
  showCode();
}

async function refresh({ withModels = false } = {}) {
  markBusy();
  const own = (openRequest = new AbortController());
  let answer, failure = "";
  try {
    answer = await classify(AbortSignal.any([own.signal, AbortSignal.timeout(1000 * TIMEOUT_SECONDS)]), withModels);
  } catch (error) {
    failure = error.message;
  }
  if (own.signal.aborted) return;
  shown = answer;
  $("answer").ariaBusy = false;
  $("status").textContent = answer || failure ? "" : say("noText");
  $("error").textContent = failure;
  showAnswer();
}

function showAnswer() {
  const { text, model, result } = shown ?? {};
  const given = !result || result.reason ? [] : result.labels ?? [result.label];
  const names = given.flatMap((label) => [", ", labelName(label)]).slice(1);
  $("verdict").replaceChildren(...(result?.reason ? [say(result.reason)] : names));
  $("details").hidden = !result?.top.length;
  if ($("details").hidden) return;
  $("stage").textContent = result.stage ? say(result.stage) : "";
  showBars(model, result, given);
  $("explain").replaceChildren(...result.top.map(({ label, score }) =>
    new Option(`${isolated(label)} (${percent(score)})`, label, false, label === result.explains)));
  showWords(text, result.tokens, picked("shading"));
  $("legend").textContent = say(`of_${picked("shading")}`)(result.explains);
}

function showBars(model, result, given) {
  const thresholds = new Map(Object.entries(model.thresholds));
  const listed = result.top.filter(({ label }, rank) => rank < BARS || given.includes(label) || label === result.explains);
  const hadFocus = $("bars").contains(document.activeElement);
  $("bars").replaceChildren(...listed.map(({ label, score }) => {
    const button = bar(label, score, thresholds.get(label));
    button.classList.toggle("given", given.includes(label));
    button.ariaPressed = label === result.explains;
    return button;
  }));
  if (hadFocus) $("bars").querySelector("[aria-pressed=true]")?.focus();
  $("rule").textContent = listed.some(({ label }) => thresholds.has(label)) ? say(model.task) : "";
}

function bar(label, score, threshold) {
  const track = element("i");
  const name = element("span", {}, labelName(label));
  const note = element("small", { className: "note" });
  // A recall target can give a threshold such as 0.04%, which must not read the same as a score of 0.01%.
  const decimals = [1, 2, 3, 4].find((count) => percent(score, count) !== percent(threshold, count)) ?? 1;
  track.style.setProperty("--score", percent(score));
  if (threshold !== undefined) {
    track.className = "with-threshold";
    track.style.setProperty("--threshold", percent(threshold));
    note.append(say("threshold")(percent(threshold, decimals)));
  }
  const onclick = () => explainLabel(label);
  return element("button", { type: "button", className: "bar", onclick }, name, note, element("span", {}, percent(score, decimals)), track);
}

function explainLabel(label) {
  explain = label;
  refresh();
}

function showWords(text, tokens, field) {
  const strongest = tokens.reduce((most, token) => Math.max(most, Math.abs(token[field])), 1e-9);
  const words = new DocumentFragment();
  let position = 0;
  for (const token of tokens) {
    const share = token[field] / strongest;
    const mark = element("mark", { title: token[field].toFixed(2) }, text.slice(token.start, token.end));
    mark.style.background = `rgb(var(${share < 0 ? "--against" : "--toward"}) / ${0.7 * Math.abs(share)})`;
    mark.classList.toggle("against", share < -0.1);
    words.append(text.slice(position, token.start), mark);
    position = token.end;
  }
  words.append(text.slice(position));
  $("words").replaceChildren(words);
}

function showCode() {
  const url = new URL("attention", location.href);
  $("code").textContent = SNIPPETS[picked("client")](url.origin + url.pathname, requestBody(), !!$("key").value.trim());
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
  markBusy();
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
$("explain").onchange = () => explainLabel($("explain").value);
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
