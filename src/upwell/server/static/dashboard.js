import { barChart, forecastChart } from "./charts.js";
import { byId, get, html } from "./dom.js";

const STATUS_MS = 2000, TRENDS_MS = 30000, LENGTH = 8, REASONS = 2;
const ORIGINS = {
  trend: "the trend",
  popularity: "its popularity",
  repeat: "their habit",
  reply: "an unanswered contact",
  contacts: "their contacts",
  hidden: "hidden items",
};

const whole = (value) => Math.round(value).toLocaleString("en");
const counted = (value, noun) => `${whole(value)} ${noun}${value === 1 ? "" : "s"}`;
const nameOf = (item) => item.title ?? String(item.item_id);
const note = (text) => html("p", { class: "quiet" }, text);
const link = (text, onclick, title = text) => html("button", { class: "link", type: "button", title, onclick }, text);
const itemLink = (item) => link(nameOf(item), () => showSimilar(item.item_id, nameOf(item)), String(item.item_id));
const orNote = (rows, text, wrap) => (rows.length ? wrap(rows) : note(text));

// Fills a panel, unless a later request for it has overtaken this one.
const turns = new Map();
async function fill(id, make) {
  const turn = Symbol();
  turns.set(id, turn);
  const content = await make().catch((error) => html("p", { class: "fault" }, error.message));
  if (turns.get(id) === turn) byId(id).replaceChildren(content);
}

function trendRow(item) {
  const known = item.history !== undefined;
  return html(
    "tr",
    {},
    html("td", {}, itemLink(item)),
    html("td", {}, known ? forecastChart(item) : null),
    html("td", { class: "figure" }, known ? whole(item.recent) : ""),
    html("td", { class: "figure" }, known ? whole(item.expected) : "", known ? html("small", {}, ` ${whole(item.low)}–${whole(item.high)}`) : null),
    html("td", {}, known ? html("span", { class: `tag ${item.status}` }, item.status) : null),
  );
}

async function trendTable(rising) {
  const { items } = await get("v1/trending", { k: LENGTH, rising });
  const head = html("tr", {}, ...["", "history and forecast", "last", "next", ""].map((name) => html("th", {}, name)));
  if (!rising && items.length && !turns.has("similar")) showSimilar(items[0].item_id, nameOf(items[0]));
  return orNote(items, "Nothing yet.", () => html("table", {}, items[0].history ? head : null, ...items.map(trendRow)));
}

function showTrends() {
  fill("top", () => trendTable(false));
  fill("rising", () => trendTable(true));
}

async function reasonFor(user, item) {
  if (item.source === "fallback") return "Fallback: it is trending.";
  const parts = (await get("v1/explain", { user, item: item.item_id })).items.filter((part) => part.score > 0);
  const total = parts.reduce((sum, part) => sum + part.score, 0);
  const named = parts.slice(0, REASONS + 1).map((part) => {
    const origin = part.item_id === null ? ORIGINS[part.source] : nameOf(part);
    return `${origin} (${Math.round((100 * part.score) / total) || "<1"}%)`;
  });
  return `Because of ${named.join(", ")}.`;
}

function showUser(user) {
  byId("user").value = user;
  fill("history", async () => {
    const { items } = await get("v1/history", { user, k: 2 * LENGTH });
    const detail = (item) => [item.timestamp?.slice(0, 10), item.rating && `rated ${item.rating}`].filter(Boolean).join(", ");
    const rows = items.map((item) => html("li", {}, itemLink(item), html("small", {}, ` ${detail(item)}`)));
    return orNote(rows, "No events. This user gets the fallback list.", () => html("ul", {}, ...rows));
  });
  fill("list", async () => {
    const { items } = await get("v1/recommend", { user, k: LENGTH });
    const reasons = await Promise.all(items.map((item) => reasonFor(user, item)));
    const rows = items.map((item, place) => html("li", {}, itemLink(item), html("small", { class: "why" }, reasons[place])));
    return orNote(rows, "Nothing is left to offer.", () => html("ol", {}, ...rows));
  });
}

function showSimilar(item, name = item) {
  byId("item").value = item;
  fill("similar", async () => {
    const { items } = await get("v1/similar", { item, k: LENGTH + 4 });
    const rows = items.filter((other) => other.source === "personal").map((other) => html("li", {}, itemLink(other)));
    return html("div", {}, html("h3", {}, `Goes with ${name}`), orNote(rows, "Nothing yet.", () => html("ol", {}, ...rows)));
  });
}

const tile = (label, value, detail) => html("div", { class: "tile" }, html("small", {}, label), html("b", {}, value), detail);

function tiles(status) {
  const freshness = status.pending ? `${status.lag_seconds.toFixed(1)} s behind` : "Up to date";
  const lately = status.intake.reduce((sum, count) => sum + count, 0);
  return html(
    "div",
    { class: "tiles" },
    tile("Model", counted(status.events, "event"), `${counted(status.users, "user")}, ${counted(status.items, "item")}, ${whole(status.hidden)} hidden`),
    tile(`Intake, last ${status.intake.length} minutes`, counted(lately, "event"), barChart(status.intake, "Events a minute")),
    tile("Freshness", status.failure ? `Fitting fails: ${status.failure}` : freshness, `${whole(status.pending)} pending, of ${whole(status.stored)} stored`),
  );
}

let shown = { fitted: undefined, at: 0, users: "" };
async function poll() {
  await fill("status", async () => {
    const status = await get("v1/status");
    byId("method").textContent = status.method ?? "Waiting for the first event";
    byId("horizon").textContent = status.horizon ? `New people in each ${status.horizon}, with an 80% interval.` : "";
    if (shown.users !== (shown.users = status.recent_users.join())) {
      byId("people").replaceChildren(...status.recent_users.slice(0, 5).map((user) => link(String(user), () => showUser(user))));
    }
    if (!turns.has("list") && status.recent_users.length) showUser(status.recent_users[0]);
    if (status.fitted_at !== shown.fitted && (!shown.fitted || Date.now() - shown.at > TRENDS_MS)) {
      Object.assign(shown, { fitted: status.fitted_at, at: Date.now() });
      showTrends();
    }
    return tiles(status);
  });
  setTimeout(poll, STATUS_MS);
}

for (const [id, show] of [["user", showUser], ["item", showSimilar]]) {
  byId(id).form.addEventListener("submit", (event) => {
    event.preventDefault();
    show(byId(id).value);
  });
}
poll();
