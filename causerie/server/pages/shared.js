// What both pages do. Text from users and models only ever goes into textContent.

export const find = (id) => document.getElementById(id);

export function element(tag, className = "", text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

export function addTurn(list, role, text) {
  const turn = element("li", `turn ${role}`);
  turn.append(element("p", "text", text));
  list.append(turn);
  return turn;
}

export function scrollToEnd() {
  const main = document.querySelector("main");
  main.scrollTop = main.scrollHeight;
}

export function tell(text, failed = false) {
  Object.assign(find("status"), { textContent: text, className: failed ? "note failed" : "note" });
}

export async function call(path, body, signal) {
  const posting = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  // fetch refuses an address that holds a password, as the page's own may.
  const address = new URL(path, location.origin + location.pathname);
  const response = await fetch(address, { signal, ...(body ? posting : {}) });
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

// A rating counts as a person's only if a real click or key made it, in a browser that no program drives.
export function rater(event) {
  return { source: event.isTrusted && !navigator.webdriver ? "person" : "script", rater: find("rater").value };
}

export function withPersona(turns) {
  const persona = find("persona").value.trim();
  return [...(persona ? [{ role: "system", content: persona }] : []), ...turns];
}

// Enter sends, and Shift+Enter starts a new line.
export function onSend(form, send) {
  const box = form.querySelector("textarea");
  const submit = (event) => {
    event.preventDefault();
    if (box.value.trim() && !form.querySelector("button").disabled) send(box.value, event);
  };
  form.querySelector("button").addEventListener("click", submit);
  box.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) submit(event);
  });
}
