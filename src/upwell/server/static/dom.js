// Pages are built from nodes and never from markup, so ids and titles stay text.

const SVG = "http://www.w3.org/2000/svg";

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children.filter((child) => child != null));
  return node;
}

export const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) => filled(document.createElementNS(SVG, tag), attributes, children);
export const byId = (id) => document.getElementById(id);

// A whole number past 2^53 would be rounded, so it is kept as its digits.
const exact = (_, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) ? (context?.source ?? value) : value;

export async function get(path, query = {}) {
  const url = new URL(path, location.origin + location.pathname);
  url.search = new URLSearchParams(query);
  const response = await fetch(url);
  const body = JSON.parse(await response.text(), exact);
  if (!response.ok) throw new Error(body.detail.map?.((fault) => fault.msg).join(" ") ?? body.detail);
  return body;
}
