const PER_REQUEST = 8;

// The photos are one batch: the server judges them together, as `predict` does. Each is {name, file, preview}.
let batch;
let isBusy = false;

function start(photos, sent = 0) {
  const id = sent ? batch.id : crypto.getRandomValues(new Uint32Array(4)).join("-");
  batch = { id, photos, sent, per: byId("per").value, answer: null };
  render();
  send();
}

// For a photo that is taken again. The one before it is sent anew, as every request needs a photo.
const remove = (at) => start(batch.photos.toSpliced(at, 1), Math.max(0, at - 1));

function add(files) {
  const isSame = (a, b) => a.name === b.name && a.size === b.size && a.lastModified === b.lastModified;
  for (const file of files) {
    if (batch.photos.some((photo) => isSame(photo.file, file))) continue; // It would be counted twice.
    // A phone's camera calls every photo image.jpg.
    let name = file.name;
    for (let copy = 2; batch.photos.some((photo) => photo.name === name); copy++) name = `${copy}-${file.name}`;
    batch.photos.push({ name, file });
  }
  send();
}

// The next few photos, within the limit of a request.
function nextPart({ photos, sent }) {
  let bytes = 0;
  const fits = (photo) => (bytes += Math.min(photo.file.size, content.photo_bytes)) <= content.photo_bytes;
  return photos.slice(sent, sent + PER_REQUEST).filter(fits);
}

const image = (src) => src && make("img", { src, alt: "" });

async function sendPart(own) {
  const part = nextPart(own);
  const body = new FormData();
  for (const { file, name } of part) {
    // One byte too many is enough for the server to refuse a photo, and a file that is gone goes as an empty one.
    const bytes = await file.slice(0, content.photo_bytes + 1).arrayBuffer().catch(() => "");
    body.append("files", new Blob([bytes]), name);
  }
  const query = new URLSearchParams({ per: own.per, batch: own.id, after: own.sent, previews: true });
  const response = await fetch(new URL(`predict?${query}`, location.origin + location.pathname), { method: "POST", body });
  if (response.status === 410) return void (own.sent = 0); // The server has forgotten the earlier ones.
  if (!response.ok) throw new Error((await response.json().catch(() => ({}))).detail ?? response.statusText);
  own.answer = await response.json();
  part.forEach((photo, number) => (photo.preview = image(own.answer.previews[number])));
  own.sent += part.length;
}

async function send() {
  if (isBusy) return;
  isBusy = true;
  try {
    while (batch.sent < batch.photos.length) {
      byId("progress").textContent = `Working: ${batch.sent} of ${batch.photos.length}`;
      await sendPart(batch);
      render();
    }
  } catch (error) {
    byId("notice").textContent = `${batch.photos.length - batch.sent} of the photos have no answer: ${error.message}`;
    byId("retry").hidden = false;
  }
  byId("progress").textContent = batch.photos.length ? `${batch.sent} of ${batch.photos.length} answered` : "";
  isBusy = false;
}

function describe(row, number) {
  const lines = content.tasks.flatMap((task) => {
    const [answer, guess] = [row[task], row[`${task}_guess`]];
    const sure = `${Math.round(100 * row[`${task}_confidence`])} %`;
    if (!guess) return [];
    const aside = answer === guess ? ` ${sure}` : ` (guess: ${guess}, ${sure})`;
    return [make("b", {}, answer || `No ${task}`), aside, make("br")];
  });
  const status = make("span", { className: `status ${row.status}` }, row.status.replace("_", " "));
  return make("p", {}, number ? `${number}. ` : "", ...lines, status, " ", row.reason || row.detail || "");
}

function card({ name, preview }, position, rows) {
  const numbers = rows.map((_, at) => (rows.length > 1 ? String(at + 1) : ""));
  const boxes = rows.flatMap((row, at) => (row.w ? [outline([row.cx, row.cy, row.w, row.h], row.status, numbers[at])] : []));
  const picture = preview ? make("div", { className: "picture" }, preview, ...boxes) : "";
  const button = make("button", { onclick: () => remove(position) }, "Remove");
  const caption = make("figcaption", {}, button, name, ...rows.map((row, at) => describe(row, numbers[at])));
  return make("figure", { className: rows.length > 8 ? "crowded" : "" }, caption, picture);
}

function countTable(counts) {
  const columns = Object.keys(counts[0] ?? {}).filter((name) => name !== "marks" && counts.some((row) => row[name] !== ""));
  const line = (tag, text) => make("tr", {}, ...columns.map((name) => make(tag, {}, String(text(name) ?? ""))));
  const lines = counts.filter((row) => row.count || row.estimate >= 0.5).map((row) => line("td", (name) => row[name]));
  return make("table", {}, line("th", (name) => name), ...lines);
}

function render() {
  const { answer, photos, sent } = batch;
  byId("results").hidden = !answer;
  byId("retry").hidden = true;
  byId("notice").textContent = answer?.notes.join("\n") ?? "";
  if (!answer) return;
  const rows = Object.groupBy(answer.rows, (_, at) => answer.photo_of_row[at]);
  byId("counts").replaceChildren(countTable(answer.counts));
  // The newest first, so that a phone shows the photo that it has just taken.
  byId("photos").replaceChildren(...photos.slice(0, sent).map((photo, at) => card(photo, at, rows[at] ?? [])).reverse());
}

for (const [button, input] of [["choose", "files"], ["shoot", "camera"]]) {
  byId(button).onclick = () => byId(input).click();
  byId(input).onchange = ({ target }) => (add([...target.files]), (target.value = ""));
}
for (const [button, name, part] of [["save", "answers.csv", "rows"], ["save-counts", "counts.csv", "counts"]]) {
  byId(button).onclick = () => download(name, Object.keys(batch.answer[part][0] ?? {}), batch.answer[part]);
}
byId("per").onchange = () => start(batch.photos);
byId("clear").onclick = () => start([]);
byId("retry").onclick = send;
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => (event.preventDefault(), add([...event.dataTransfer.files])));
start([]);
