import { byId, get, html } from "./dom.js";

const api = await get("openapi.json");

function typeOf(schema) {
  if (schema.$ref) return schema.$ref.split("/").at(-1);
  if (schema.anyOf) return [...new Set(schema.anyOf.map(typeOf))].join(" or ");
  if (schema.type === "array") return `list of ${typeOf(schema.items)}${schema.maxItems ? `, up to ${schema.maxItems}` : ""}`;
  const range = schema.maximum === undefined ? "" : ` from ${schema.minimum ?? schema.exclusiveMinimum} to ${schema.maximum}`;
  return schema.enum?.join(", ") ?? (schema.format ?? schema.type) + range;
}

function field(name, schema, required) {
  const usual = schema.default === undefined ? "" : `Default: ${JSON.stringify(schema.default)}.`;
  const notes = [required && "Required.", schema.description, usual].filter(Boolean).join(" ");
  return html("tr", {}, html("td", {}, html("code", {}, name)), html("td", {}, typeOf(schema)), html("td", {}, notes));
}

function route(path, verb, { description, parameters = [], requestBody, responses }) {
  const carried = (part) => part?.content && typeOf(part.content["application/json"].schema);
  const takes = requestBody ? `Takes ${carried(requestBody)}. ` : "";
  return html(
    "section",
    {},
    html("h2", {}, `${verb.toUpperCase()} ${path}`),
    html("p", {}, `${description} ${takes}Returns ${carried(responses[200]) ?? "nothing"}.`),
    html("table", {}, ...parameters.map(({ name, schema, required }) => field(name, schema, required))),
  );
}

function shape([name, { description, properties, required = [] }]) {
  const rows = Object.entries(properties).map(([key, schema]) => field(key, schema, required.includes(key)));
  return html("section", {}, html("h2", {}, name), description && html("p", {}, description), html("table", {}, ...rows));
}

byId("reference").append(
  ...Object.entries(api.paths).flatMap(([path, verbs]) => Object.entries(verbs).map(([verb, one]) => route(path, verb, one))),
  ...Object.entries(api.components.schemas).map(shape),
);
