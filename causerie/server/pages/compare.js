import { addTurn, call, element, find, onSend, rater, scrollToEnd, tell, withPersona } from "./shared.js";

const page = await (await call("api/page")).json();
const isLive = page.compares === "replies";
const KEYS = { 1: "left", 2: "right", 0: "tie" };
let turns = [];
let open = null;
let votes = 0;

function render(side) {
  if (isLive) return [element("p", "text", side)];
  const list = element("ol", "turns");
  side.turns.forEach((text, index) => addTurn(list, index % 2 ? "user" : "assistant", text));
  return [...side.context.filter(Boolean).map((text) => element("p", "note", text)), list];
}

function show(pair) {
  open = pair;
  find("pair").hidden = !pair;
  find("send").disabled = Boolean(pair);
  if (!pair) return find("message").focus();
  for (const side of ["left", "right"]) find(side).replaceChildren(...render(pair[side]));
  find("pair").focus();
  if (isLive) scrollToEnd();
}

async function ask(body) {
  find("send").disabled = find("restart").disabled = true;
  try {
    show(await (await call("api/pairs", body)).json());
    return true;
  } catch (error) {
    show(null);
    tell(error.message, true);
    return false;
  } finally {
    find("restart").disabled = false;
  }
}

async function send(text) {
  const asked = { role: "user", content: text };
  const shown = addTurn(find("turns"), "user", text);
  find("message").value = "";
  tell("");
  if (await ask({ messages: withPersona([...turns, asked]) })) return turns.push(asked);
  shown.remove();
  find("message").value ||= text;
}

async function vote(choice, event) {
  const pair = open;
  if (!pair) return;
  open = null;
  try {
    const stored = await (await call("api/votes", { pair: pair.pair, choice, ...rater(event) })).json();
    const names = stored.left ? ` The first was ${stored.left}, and the second ${stored.right}.` : "";
    tell(`Vote ${++votes} is stored.${names}`);
  } catch (error) {
    open = pair;
    return tell(error.message, true);
  }
  if (!isLive) return ask({});
  // After a tie the first goes on, which is either model as often.
  const content = pair[choice === "right" ? "right" : "left"];
  turns.push({ role: "assistant", content });
  addTurn(find("turns"), "assistant", content);
  show(null);
}

find("question").textContent = page.question;
document.querySelectorAll(".live").forEach((part) => (part.hidden = !isLive));
for (const button of document.querySelectorAll(".votes button")) {
  button.addEventListener("click", (event) => vote(button.value, event));
}
find("pair").addEventListener("keydown", (event) => {
  if (!(event.key in KEYS) || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  vote(KEYS[event.key], event);
});
find("restart").addEventListener("click", () => {
  turns = [];
  find("turns").replaceChildren();
  tell("");
  isLive ? show(null) : ask({});
});
onSend(find("compose"), send);
if (!isLive) {
  find("restart").textContent = "Skip this pair";
  ask({});
}
