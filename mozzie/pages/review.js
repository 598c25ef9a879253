const { photos, tasks } = content;
const CANNOT_TELL = "unknown"; // The reader of tables takes it for no label.
const CLASS_KEYS = "1234567890abcdefghijklmopqrstvwy"; // without n, u, x and z
const STORE = `mozzie-review-${content.id}`;
const plain = (name) => name.toLowerCase().replace(/[\s_]/g, "");

// All the state that lasts: a person's decisions, in order, each {photo, task, label}.
let decisions = [];
let isStored = true;
let at = 0;
let asked;
let zoom = 1;

function withStorage(use) {
  try {
    if (isStored) use(localStorage);
  } catch {
    isStored = false;
  }
}

function recall() {
  withStorage((storage) => (decisions = JSON.parse(storage.getItem(STORE) ?? "[]")));
}

function change(edit) {
  recall(); // Another tab may have decided since.
  const result = edit(decisions);
  withStorage((storage) => storage.setItem(STORE, JSON.stringify(decisions)));
  return result;
}

// The tasks of a photo that apply, each with its label so far. A male has no abdomen status.
function questions(photo) {
  const own = decisions.filter((each) => each.photo === photo);
  const labels = new Map(own.map(({ task, label }) => [task, label]));
  const rulesOut = ([other, classes]) => classes.map(plain).includes(plain(labels.get(other) ?? ""));
  return tasks
    .filter((task) => photos[photo].tasks.includes(task.name) && !Object.entries(task.not_applicable).some(rulesOut))
    .map((task) => ({ ...task, label: labels.get(task.name) }));
}

const firstOpen = (photo) => questions(photo).find((task) => !task.label);

function classesOf(task) {
  const chosen = decisions.filter((each) => each.task === task.name && each.label !== CANNOT_TELL);
  return [...new Set([...task.classes, ...chosen.map((each) => each.label)])];
}

function decide(task, label) {
  change((all) => all.push({ photo: at, task: task.name, label }));
  const later = firstOpen(at) ? at : photos.findIndex((_, photo) => photo > at && firstOpen(photo));
  go(later < 0 ? at : later);
}

function addClass(task) {
  const name = prompt(`The name of the new ${task.name} class`)?.trim();
  if (name) decide(task, [CANNOT_TELL, ...classesOf(task)].find((known) => plain(known) === plain(name)) ?? name);
}

function undo() {
  const last = change((all) => all.pop());
  if (last) go(last.photo, last.task);
}

function save() {
  const rows = photos.flatMap((photo, number) => {
    const labels = questions(number).flatMap((task) => (task.label ? [[task.name, task.label]] : []));
    return labels.length ? [{ ...photo.row, ...Object.fromEntries(labels) }] : [];
  });
  download(content.table, content.columns, rows);
}

function go(photo, task) {
  if (!photos[photo]) return;
  if (photo !== at || !asked) {
    at = photo;
    showPicture(photos[at]);
    // A sample that corrects counts must not lean towards the model's opinion.
    byId("opinion").open = !content.blind;
  }
  asked = task ?? (firstOpen(at) ?? questions(at)[0])?.name;
  render();
}

function showPicture(shown) {
  const image = make("img", { src: shown.picture, alt: "The photo to label" });
  image.onload = () => byId("picture").style.setProperty("--aspect", image.naturalWidth / image.naturalHeight);
  byId("picture").replaceChildren(image, ...(shown.box ? [outline(shown.box)] : []));
  setZoom(1);
}

// x and y, as fractions of the picture, come to the middle.
function setZoom(factor, x = 0.5, y = 0.5) {
  const stage = byId("stage");
  zoom = factor > 4 ? 1 : factor;
  byId("picture").style.setProperty("--zoom", zoom);
  stage.scrollTo(x * stage.scrollWidth - stage.clientWidth / 2, y * stage.scrollHeight - stage.clientHeight / 2);
}

function choices(task) {
  const button = (key, text, onclick, isChosen = false) =>
    make("button", { onclick, ariaPressed: String(isChosen) }, ...(key ? [make("kbd", {}, key)] : []), text);
  const answer = (key, text, label) => button(key, text, () => decide(task, label), label === task.label);
  const buttons = [
    ...classesOf(task).map((label, number) => answer(CLASS_KEYS[number], label, label)),
    answer("x", "Can't tell", CANNOT_TELL),
    button("n", "New class…", () => addClass(task)),
  ];
  const parts = [make("legend", {}, task.name), make("div", { className: "row" }, ...buttons)];
  return make("fieldset", { className: task.name === asked ? "asked" : "" }, ...parts);
}

function example(number) {
  const { picture, label } = content.examples[number];
  return make("figure", {}, make("img", { src: picture, alt: "" }), make("figcaption", {}, label));
}

function render() {
  const photo = photos[at];
  const done = photos.filter((_, number) => !firstOpen(number)).length;
  byId("progress").textContent = `${done} of ${photos.length} done`;
  byId("name").textContent = `${at + 1}. ${photo.row.image}`;
  byId("guess").textContent = photo.guess;
  byId("reason").textContent = photo.reason;
  byId("tasks").replaceChildren(...questions(at).map(choices));
  if (decisions.length) document.querySelector(".asked")?.scrollIntoView({ block: "nearest" });
  byId("examples").replaceChildren(...photo.nearest.map(example));
  byId("nearest").hidden = !photo.nearest.length;
  byId("undo").disabled = byId("save").disabled = !decisions.length;
  byId("back").disabled = at === 0;
  byId("next").disabled = at === photos.length - 1;
  const notices = [
    !isStored && "This browser keeps nothing for this page: save the table before you close it.",
    done === photos.length && "All done. Save the table, and send it back.",
  ];
  byId("notice").textContent = notices.filter(Boolean).join(" ");
}

function askNext(step) {
  const names = questions(at).map((task) => task.name);
  go(at, names.at((names.indexOf(asked) + step) % names.length));
}

function onKey(event) {
  // A key that is held down must not label photos that nobody has seen.
  if (event.repeat || event.altKey || !photos.length) return;
  const key = event.key.toLowerCase();
  const task = questions(at).find((each) => each.name === asked);
  const label = classesOf(task)[CLASS_KEYS.split("").indexOf(key)];
  const plainKeys = {
    arrowleft: () => go(at - 1),
    arrowright: () => go(at + 1),
    arrowup: () => askNext(-1),
    arrowdown: () => askNext(1),
    backspace: undo,
    u: undo,
    z: () => setZoom(2 * zoom),
    x: () => decide(task, CANNOT_TELL),
    n: () => addClass(task),
    ...(label && { [key]: () => decide(task, label) }),
  };
  const action = (event.ctrlKey || event.metaKey ? { z: undo, s: decisions.length && save } : plainKeys)[key];
  if (action) {
    event.preventDefault();
    action();
  }
}

byId("undo").onclick = undo;
byId("save").onclick = save;
byId("back").onclick = () => go(at - 1);
byId("next").onclick = () => go(at + 1);
byId("zoom").onclick = () => setZoom(2 * zoom);
byId("picture").onclick = ({ clientX, clientY }) => {
  const { left, top, width, height } = byId("picture").getBoundingClientRect();
  setZoom(2 * zoom, (clientX - left) / width, (clientY - top) / height);
};
addEventListener("keydown", onKey);
addEventListener("storage", () => (recall(), go(at)));
addEventListener("beforeunload", (event) => !isStored && decisions.length && event.preventDefault());

change(() => {}); // It loads the decisions, and finds out whether they can be stored.
go(Math.max(0, photos.findIndex((_, photo) => firstOpen(photo))));
if (!photos.length) document.body.replaceChildren(make("p", {}, "No label looks wrong."));
