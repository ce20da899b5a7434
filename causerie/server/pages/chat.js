import { addTurn, call, find, onSend, rater, scrollToEnd, tell, withPersona } from "./shared.js";

let turns = [];
let writing = null;

function decoding() {
  const given = ["temperature", "top_p", "max_tokens"].filter((name) => find(name).value !== "");
  return Object.fromEntries(given.map((name) => [name, find(name).valueAsNumber]));
}

async function* pieces(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const events = (unread + chunk.value).split("\n\n");
    unread = events.pop();
    for (const data of events.map((event) => event.slice("data: ".length))) {
      if (data === "[DONE]") return;
      const { error, choices } = JSON.parse(data);
      if (error) throw new Error(error.message);
      yield choices[0].delta.content ?? "";
    }
  }
  throw new Error("The reply was cut off.");
}

function setWriting(controller) {
  writing = controller;
  find("send").disabled = find("send").hidden = Boolean(controller);
  find("stop").hidden = !controller;
  find("turns").ariaBusy = String(Boolean(controller));
}

async function send(text) {
  const asked = { role: "user", content: text };
  const messages = withPersona([...turns, asked]);
  const shown = [addTurn(find("turns"), "user", text), addTurn(find("turns"), "assistant", "")];
  const reply = { role: "assistant", content: "" };
  find("message").value = "";
  tell("");
  setWriting(new AbortController());
  try {
    const response = await call("v1/chat/completions", { messages, stream: true, ...decoding() }, writing.signal);
    for await (const piece of pieces(response)) {
      shown[1].firstChild.textContent = reply.content += piece;
      scrollToEnd();
    }
    turns.push(asked, reply);
    addTools(shown[1], messages, reply);
  } catch (error) {
    // The message goes back into the box, so that nothing typed is lost.
    shown.forEach((turn) => turn.remove());
    find("message").value ||= text;
    if (error.name !== "AbortError") tell(error.message, true);
  }
  setWriting(null);
  find("message").focus();
  scrollToEnd();
}

function addTools(turn, messages, reply) {
  turn.append(find("tools").content.cloneNode(true));
  const [form, scores, original] = [turn.querySelector("form"), turn.querySelectorAll("button[value]"), reply.content];
  const store = (event, judgement, then) =>
    call("api/feedback", { messages, reply: original, ...rater(event), ...judgement }).then(then, (error) =>
      tell(error.message, true),
    );
  for (const button of scores) {
    button.addEventListener("click", (event) =>
      store(event, { score: Number(button.value) }, () => {
        scores.forEach((each) => (each.ariaPressed = String(each === button)));
        tell("Your rating is stored.");
      }),
    );
  }
  turn.querySelector(".correct").addEventListener("click", () => {
    form.hidden = !form.hidden;
    form.querySelector("textarea").value = reply.content;
    form.querySelector("textarea").select();
  });
  onSend(form, (correction, event) =>
    store(event, { correction }, () => {
      turn.firstChild.textContent = reply.content = correction;
      form.hidden = true;
      // They would seem to rate the correction.
      scores.forEach((each) => (each.disabled = true));
      tell("Your correction is stored, and the conversation goes on from it.");
      find("message").focus();
    }),
  );
}

onSend(find("compose"), send);
find("stop").addEventListener("click", () => writing?.abort());
find("restart").addEventListener("click", () => {
  writing?.abort();
  turns = [];
  find("turns").replaceChildren();
  tell("");
  find("message").focus();
});

const page = await (await call("api/page")).json();
document.title = find("model").textContent = page.model;
document.querySelectorAll(".decoding").forEach((label) => (label.hidden = !page.has_decoding));
