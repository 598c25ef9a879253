const byId = (id) => document.getElementById(id);
const content = JSON.parse(byId("content").textContent);

// Children that are strings become text, never markup.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// An outline to lay over a picture. The box is in fractions of it.
function outline([cx, cy, w, h], className = "", ...children) {
  const element = make("span", { className: `box ${className}` }, ...children);
  const [left, top, width, height] = [cx - w / 2, cy - h / 2, w, h].map((share) => `${100 * share}%`);
  Object.assign(element.style, { left, top, width, height });
  return element;
}

// As mozzie.tables.writing does: an apostrophe keeps a spreadsheet from running a cell.
function cell(value) {
  let text = String(value ?? "");
  if (/^(\s*[=+\-@]|[\t\r])/.test(text) && !/^([+-]|[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?)$/i.test(text)) text = `'${text}`;
  return /[",;\t|\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function download(name, columns, rows) {
  const lines = [columns, ...rows.map((row) => columns.map((column) => row[column]))];
  // Without the byte order mark, Excel garbles accents.
  const table = new Blob(["\ufeff", ...lines.map((line) => `${line.map(cell).join(",")}\n`)], { type: "text/csv" });
  make("a", { href: URL.createObjectURL(table), download: name }).click();
}
