import { amount, html } from "./elements.js";
import { offersAround, tenurePlot } from "./tenure.js";

const byId = id => document.getElementById(id);
let token = "";

async function call(path, body) {
  // The header keeps trials out of any experiment's log.
  const headers = { "Content-Type": "application/json", "X-Recsys-Trial": "1" };
  if (token) headers.Authorization = `Bearer ${token}`;
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
  const answer = await response.json();
  byId("login").hidden = response.status !== 401;
  if (!response.ok) throw new Error(response.status === 401 ? "Enter the server's token." : answer.detail);
  byId("release").textContent = `release ${answer.release}`;
  return answer;
}

function field({ name, kind, suggestions }, place) {
  const hint = { set: "several, with commas", number: "a number" }[kind] ?? "";
  const input = html(kind === "text" ? "textarea" : "input", { name: `field-${place}`, placeholder: hint, list: `values-${place}` });
  const values = html("datalist", { id: `values-${place}` }, ...suggestions.map(value => html("option", { value })));
  return html("label", {}, name, input, values);
}

async function shortlist(form, request) {
  const { items } = await call("recommend", { request, explain: true });
  const row = ({ id, score, reasons }) =>
    html(
      "li",
      {},
      html("b", {}, `${form.subject} ${id}`),
      html("small", {}, score.toFixed(2)),
      html("ul", { class: "reasons" }, ...reasons.map(reason => html("li", {}, reason))),
    );
  return [items.length ? html("ol", {}, ...items.map(row)) : html("p", {}, "No item meets the criteria.")];
}

async function quote(form, record) {
  let price = await call("price", { record });
  if (form.has_tenure) price = await call("price", { record, offers: offersAround(price) });
  const figures = {
    Market: amount(price.market),
    Tailored: amount(price.tailored),
    Delta: amount(price.delta, { signDisplay: "exceptZero" }),
    "80% interval": `${amount(price.low)} to ${amount(price.high)}`,
  };
  const entries = Object.entries(figures).map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value)));
  return [html("h2", {}, form.subject), html("dl", {}, ...entries), ...(form.has_tenure ? tenurePlot(price) : [])];
}

const reporting = work => async event => {
  event?.preventDefault();
  byId("problem").hidden = true;
  try {
    await work();
  } catch (error) {
    byId("result").replaceChildren();
    Object.assign(byId("problem"), { hidden: false, textContent: error.message });
  }
};

const start = reporting(async () => {
  token = byId("login").elements.token.value;
  const form = await call("form");
  byId("fields").replaceChildren(...form.fields.map(field));
  byId("go").textContent = form.task === "rank" ? "Recommend" : "Price";
  byId("ask").hidden = false;
  byId("ask").onsubmit = reporting(async () => {
    const values = form.fields.map(({ name }, place) => [name, byId("ask").elements[`field-${place}`].value || null]);
    const show = form.task === "rank" ? shortlist : quote;
    byId("result").replaceChildren(...(await show(form, Object.fromEntries(values))));
  });
});

byId("login").onsubmit = start;
start();
