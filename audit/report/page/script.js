"use strict";
// Text from the log reaches the page only through exact(), as text nodes.

const $ = id => document.getElementById(id);
const report = JSON.parse($("data").textContent);
for (const list of ["findings", "nodes", "aftermath", "files", "hosts", "problems"]) report[list] ??= [];
const { session, nodes } = report;

// h("a.b.c", ...) makes an element with classes. Strings among the children are the page's own words.
function h(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag || "div");
  element.className = classes.join(" ");
  element.append(...children.flat().filter(child => child || child === 0));
  return element;
}

// phrase puts real spaces between its parts, so that it wraps and copies as words.
const phrase = (...parts) => h(".what", parts.flat().flatMap(part => part ? [part, " "] : []));

function button(spec, label, action) {
  return Object.assign(h("button" + spec, label), { type: "button", onclick: action });
}

// A byte that is not UTF-8 comes as U+FFFD and its hex. The rest would be invisible, or move other text.
const hidden = /(\uFFFD[0-9a-f]{2}|(?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}])/u;

function spelled(piece) {
  if (piece[0] === "\uFFFD") return "\\x" + piece.slice(1);
  const named = { "\n": "\\n", "\t": "\\t", "\r": "\\r" }[piece];
  return named ?? Array.from(new TextEncoder().encode(piece), byte => "\\x" + byte.toString(16).padStart(2, "0")).join("");
}

// exact shows every byte of a text. An escape is boxed, unlike the same characters typed out.
function exact(text = "", { tabs = false, mark = "" } = {}) {
  const element = h("bdi");
  element.dir = "ltr";
  text.split(hidden).forEach((piece, i) => {
    if (i % 2 && !(tabs && piece === "\t")) return element.append(h("span.escape", spelled(piece)));
    const at = mark ? piece.toLowerCase().indexOf(mark) : -1;
    if (at < 0) return element.append(piece);
    element.append(piece.slice(0, at), h("mark", piece.slice(at, at + mark.length)), piece.slice(at + mark.length));
  });
  return element;
}

// code is exact text, cut to a line or two until it is asked for.
function code(text = "", { longest = 220, mark = "" } = {}) {
  if (text.length <= longest + 20 || mark && text.toLowerCase().indexOf(mark) + mark.length > longest) return h("code", exact(text, { mark }));
  const start = text.slice(0, longest).replace(/(\uFFFD.?|[\uD800-\uDBFF])$/, "");
  const element = h("code", exact(start, { mark }), button(".link", "… all", () => element.replaceChildren(exact(text, { mark }))));
  return element;
}

const number = n => String(n).replace(/\B(?=(\d{3})+$)/g, ",");
const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const stamp = time => new Date(time).toISOString().slice(0, 19).replace("T", " ");
const sum = list => list.reduce((a, b) => a + b, 0);

function clock(time) {
  const full = stamp(time), sameDay = full.slice(0, 10) === stamp(session.start).slice(0, 10);
  return Object.assign(h("time", full.slice(sameDay ? 11 : 5)), { title: new Date(time).toISOString() });
}

function duration(ms = 0) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 60e3) return `${(ms / 1000).toFixed(1)} s`;
  const s = Math.round(ms / 1000);
  return s < 3600 ? `${Math.floor(s / 60)} min ${s % 60} s` : `${Math.floor(s / 3600)} h ${Math.floor(s / 60) % 60} min`;
}

const badge = (tone, ...words) => h("span.badge." + tone, ...words);
const note = (...words) => h("span.note", ...words);
const verdictBadge = (verdict, refused) => verdict && badge(refused ? "bad" : verdict === "approved" ? "warn" : "plain", exact(verdict));

// paged draws a long list a page at a time.
function paged(parent, items, draw, size) {
  let done = 0;
  const more = button(".more", "", () => next(size * 4));
  function next(n) {
    more.before(...items.slice(done, done += n).map(draw));
    more.textContent = `Show more (${number(items.length - done)} left)`;
    if (done >= items.length) more.remove();
  }
  parent.append(more);
  next(size);
  return parent;
}

// The tree comes as a list with parents first.

const roots = [], programs = new Map();
{
  const path = [];
  for (const n of nodes) {
    const depth = n.d ?? 0;
    n.parent = path[depth - 1];
    n.children = [];
    n.below = n.refusedBelow = 0;
    (n.parent?.children ?? roots).push(n);
    path[depth] = n;
    if (!n.e) programs.set(n.id, n);
  }
  for (let i = nodes.length - 1; i >= 0; i--) {
    const n = nodes[i];
    n.size = n.below + (n.e || n.refused ? 0 : 1);
    n.refusals = n.refusedBelow + (n.refused && !n.quiet ? n.times ?? 1 : 0);
    if (!n.parent) continue;
    n.parent.below += n.size;
    n.parent.refusedBelow += n.refusals;
    n.parent.hasLines ||= n.line || n.hasLines;
  }
}

const baseName = path => path.slice(path.lastIndexOf("/") + 1);
// The name that it was called by says more than its file's, which may be a version.
const nameOf = n => n.line ? baseName(n.x ?? "") : baseName(n.w.split(" ", 1)[0]).slice(0, 40);

function programLink(id) {
  const n = programs.get(id);
  return n && button(".link", [exact(nameOf(n)), ` ${n.p ?? ""}`], () => reveal(n));
}

function describe(n, mark) {
  return phrase(
    verdictBadge(n.v, n.refused && !n.quiet), n.e && h("span.event", exact(n.e)), n.line && h("span.prompt", "$"), code(n.w, { mark, longest: 160 }),
    n.rule && note("rule ", exact(n.rule, { mark })), n.reason && !n.rule && note(exact(n.reason)), n.quiet && note("quiet"),
    n.times > 1 && note(`${number(n.times)} times`), (n.tags ?? []).map(tag => note(exact(tag, { mark }))), n.snapshots && note("snapshot ", code(n.snapshots, { longest: 40 })));
}

const result = n => h(".result", n.c !== undefined && [h(n.c ? "span.failed" : "span", `exit ${n.c}`), h("span", duration(n.ms))]);

// Each program shows a part of its children: `open` is none (0), those that stand out (undefined), or the first so many.

const page = 100, mostMatches = 300;
let query = "", matching = null, revealed = new Set(), target = null;

function childrenShown(n) {
  if (n.open === 0) return [];
  const standsOut = child => matching ? matching.has(child) : child.shown || revealed.has(child);
  return n.children.filter((child, i) => i < n.open || standsOut(child));
}

function drawTree() {
  const rows = [], top = { children: roots, open: matching ? undefined : roots.open ?? page };
  const stack = [{ n: top, depth: -1 }];
  while (stack.length) {
    const { n, depth, rest } = stack.pop();
    if (rest) {
      rows.push(foldRow(n === top ? roots : n, rest, depth, n.open));
      continue;
    }
    const shown = childrenShown(n), isShown = new Set(shown);
    if (n !== top) rows.push(treeRow(n, depth, shown.length > 0));
    if (shown.length && shown.length < n.children.length && !matching) stack.push({ n, depth: depth + 1, rest: n.children.filter(child => !isShown.has(child)) });
    for (const child of shown.reverse()) stack.push({ n: child, depth: depth + 1 });
  }
  $("tree").replaceChildren(...rows.length ? rows : [h("p.empty", matching ? "Nothing matches." : "No program ran.")]);
}

function indented(row, depth) {
  row.style.setProperty("--depth", Math.min(depth, 24));
  return row;
}

// change redraws the tree, and keeps the keyboard's place in it.
function change(n, open) {
  n.open = open;
  drawTree();
  n.toggle?.focus({ preventScroll: true });
}

function treeRow(n, depth, expanded) {
  const what = describe(n, query);
  if (n.children.length) {
    n.toggle = button(".toggle", "", () => change(n, expanded ? 0 : page));
    n.toggle.setAttribute("aria-expanded", expanded);
    n.toggle.setAttribute("aria-label", "What it started");
    if (!expanded) what.append(n.below ? note(`+ ${count(n.below, "program")}`) : "", " ", n.refusedBelow ? badge("bad", count(n.refusedBelow, "refusal")) : "");
  }
  const row = h(".row" + (n === target ? ".target" : "") + (n.line ? ".line" : ""), n.toggle ?? h("span.toggle"), what, h("span.pid", n.p), result(n));
  row.title = [new Date(n.t).toISOString(), exact(n.x).textContent, n.rule && exact(n.reason).textContent].filter(Boolean).join("\n");
  return indented(row, depth);
}

function foldRow(n, rest, depth, open) {
  const inside = sum(rest.map(child => child.size)), refusals = sum(rest.map(child => child.refusals));
  const names = [...new Set(rest.slice(0, 200).filter(child => !child.e).map(nameOf))];
  const label = [`+ ${inside ? count(inside, "more program") : `${number(rest.length)} more`}`];
  if (names.length) label.push(": ", exact(names.slice(0, 4).join(", ")), names.length > 4 ? ", …" : "");
  const more = button(".link", label, () => change(n, open ? open + 4 * page : page));
  return indented(h(".row.fold", h("span.toggle"), phrase( more, refusals > 0 && badge("bad", count(refusals, "refusal")))), depth);
}

function search(text) {
  query = text.trim().toLowerCase();
  matching = query ? new Set() : null;
  let found = 0;
  for (const n of nodes) {
    n.open = undefined;
    if (!query) continue;
    n.text ??= [n.v, n.e, n.w, n.x, n.rule, n.tags, n.snapshots].join(" ").toLowerCase();
    if ((n.text.includes(query) || String(n.p) === query) && ++found <= mostMatches) {
      for (let up = n; up && !matching.has(up); up = up.parent) matching.add(up);
    }
  }
  $("matches").textContent = !query ? "" : found > mostMatches ? `first ${mostMatches} of ${number(found)}` : `${found} found`;
  drawTree();
}

function reset() {
  revealed = new Set();
  target = null;
  search($("search").value = "");
}

function reveal(n) {
  reset();
  for (let up = target = n; up; up = up.parent) revealed.add(up);
  drawTree();
  $("tree").querySelector(".target").scrollIntoView({ block: "center" });
}

function collapse() {
  reset();
  for (const n of nodes) if (n.parent && !n.hasLines) n.open = 0;
  drawTree();
}

// The other sections.

const seals = {
  intact: ["good", "Log verified"], unproven: ["warn", "Log not fully sealed"], altered: ["bad", "Log altered"], unchecked: ["warn", "Log not verified"],
  lost: ["bad", "Log cut short"],
};
const tones = { high: "bad", medium: "warn", low: "plain" };
const facts = list => h("dl", list.filter(([, value]) => value).map(([name, value]) => h("", h("dt", name), h("dd", value))));

function drawSummary() {
  document.title = `guard report ${exact(session.id.slice(0, 8)).textContent}`;
  const ending = { ended: `exit ${session.exit_code}`, running: "still running", killed: "killed before it could end its log" }[session.status];
  const high = report.findings.filter(finding => finding.severity === "high").length;
  const lines = nodes.filter(n => n.line).length;
  const tile = (to, n, label, tone) => Object.assign(h("a.tile" + (n && tone ? "." + tone : ""), h("b", number(n)), label), { href: "#" + to });
  $("summary").append(
    h(".eyebrow", h("span", "Session ", exact(session.id)), badge(...seals[report.seal.state])),
    h("h1", code(session.command.replace(/^\/\S*\/(?=[a-z])/i, "") || session.kind, { longest: 110 })),
    facts([
      ["User", exact(`${session.user} on ${session.hostname}`)],
      ["Workspace", session.workspace && code(session.workspace)],
      ["Started", `${stamp(session.start)} UTC`],
      ["Took", `${duration(session.took)}, ${ending}`],
      ["Labels", session.labels && code(session.labels.join(" "))],
    ]),
    h(".tiles",
      tile("findings", report.findings.length, high ? `findings, ${high} high` : "findings", high ? "bad" : "warn"),
      tile("findings", session.refusals, "refusals", "warn"),
      lines ? tile("timeline", lines, "command lines") : tile("timeline", session.commands, "commands"),
      tile("processes", session.programs, "programs"),
      tile("files", session.changed, "files changed"),
      tile("hosts", report.hosts.filter(host => host.reached && !host.socket).length, "hosts reached")));
}

function drawFinding(finding) {
  const evidence = e => h(".row", clock(e.timestamp),
    phrase( verdictBadge(e.verdict, e.refused), h("span.event", exact(e.event)), code(e.object),
      e.times > 1 && note(`${number(e.times)} times`), e.approver && note("by ", exact(e.approver)),
      e.matched_rule && finding.kind !== "refusal" && e.verdict !== "allowed" && note("rule ", exact(e.matched_rule)),
      e.command && note("in ", code(e.command, { longest: 60 }))),
    programLink(e.program));
  return h("article.card.finding." + tones[finding.severity],
    h("h3", badge(tones[finding.severity], finding.severity), exact(finding.title)),
    finding.detail && h("p", exact(finding.detail)),
    paged(h(""), finding.evidence, evidence, 6),
    finding.more && h("p", `And ${number(finding.more)} more, which guard log lists.`));
}

function drawChart() {
  const lanes = Object.entries(report.activity).map(([name, slots]) => {
    const peak = Math.max(1, ...slots);
    return h(".lane." + name, h("span", name), h(".bars", slots.map((n, i) => {
      const bar = h("i");
      // A root keeps a single operation visible beside a build's thousands.
      if (n) bar.style.height = `${20 + 80 * Math.sqrt(n / peak)}%`;
      if (n) bar.title = `${number(n)} at ${stamp(session.start + session.took * i / slots.length).slice(11)}`;
      return bar;
    })), h("b", number(sum(slots))));
  });
  const ticks = [0, 1, 2, 3, 4].map(i => h("span", i ? "+" + duration(session.took * i / 4) : stamp(session.start).slice(11)));
  return h(".chart", lanes, h(".lane.axis", h("span"), h(".ticks", ticks), h("b")));
}

function drawTimeline() {
  const anyLines = roots.some(root => root.hasLines);
  const isCommand = n => !n.e && (n.line || !n.parent || !anyLines && n.d === 1);
  const steps = nodes.filter(n => isCommand(n) || !n.quiet && (n.v || n.e || n.tags)).concat(report.aftermath).sort((a, b) => a.t - b.t);
  const step = n => h(".row" + (isCommand(n) ? "" : ".aside"), clock(n.t), describe(n), result(n), programLink(n.id) || h("span.link"));
  $("timeline").append(paged(h(".card", drawChart()), steps, step, 40));
}

function drawDiff(diff) {
  const lines = diff.text.replace(/\n$/, "").split("\n");
  const kinds = { "+": ".added", "-": ".removed", "@": ".hunk" };
  return paged(h(".diff"), lines, line => h(kinds[line[0]] ?? "", exact(line, { tabs: true })), 200);
}

function drawFile(file, index) {
  const diffs = file.diffs ?? [], text = diffs.map(diff => "\n" + (diff.text ?? "")).join("");
  const [added, removed] = ["\n+", "\n-"].map(mark => text.split(mark).length - 1);
  const change = file.change === "written" && diffs.length ? diffs[0].change : file.change;
  const head = [
    h("span.change", exact(change)),
    phrase( code(file.inside ? file.path.slice(session.workspace.length).replace(/^\//, "") : file.path),
      added > 0 && h("span.plus", `+${added}`), removed > 0 && h("span.minus", `−${removed}`), file.withheld && badge("warn", "contents withheld")),
    file.last > 0 && clock(file.last), programLink(file.program) || h("span.link"),
  ];
  if (!diffs.length) return h(".row", h("span.toggle"), head);
  const element = h("details", h("summary.row", h("span.toggle"), head));
  const fill = () => element.childElementCount > 1 || element.append(
    file.withheld ? h("p.caption", `Not shown, because ${file.withheld}.`) : "",
    ...diffs.flatMap(diff => [h("p.caption", code(`guard rollback ${diff.snapshot}`), " undoes this ", diff.note && note(exact(diff.note))), diff.text ? drawDiff(diff) : ""]));
  element.ontoggle = fill;
  if (element.open = index < 5 && added + removed > 0 && added + removed <= 60) fill();
  return element;
}

function drawFiles() {
  const groups = new Map(["", "Written, then removed", "In git's own directory", "Outside the workspace"].map(title => [title, []]));
  const [main, transient, git, outside] = groups.values();
  for (const file of report.files) {
    if (!file.inside) outside.push(file);
    else if (file.path.includes("/.git/") && !file.diffs?.some(diff => diff.text)) git.push(file);
    else (file.transient && !file.diffs ? transient : main).push(file);
  }
  for (const [title, files] of groups) {
    if (!title) $("files").append(files.length ? paged(h(".card"), files, drawFile, 15) : h("p.card.empty", transient.length + git.length ? "None in the workspace, but for those below." : "None in the workspace."));
    else if (files.length) $("files").append(paged(h("details.card", h("summary.row", h("span.toggle"), phrase( title, note(count(files.length, "path"))))), files, file => drawFile(file), 30));
  }
  $("files").append(...report.problems.map(problem => h("p.empty", exact(problem))));
  if (report.more_files) $("files").append(h("p.empty", `And ${number(report.more_files)} more, which guard log lists.`));
}

function drawHosts() {
  const row = host => h(".row", clock(host.first),
    phrase( code(host.name), host.ports && note(`port ${host.ports.join(", ")}`), host.addresses && note(exact(host.addresses.join(", "))),
      host.socket && note("Unix socket"), host.rules && note("rule ", exact(host.rules.join(", ")))),
    host.refused > 0 && badge("bad", `${number(host.refused)} refused`),
    host.reached > 0 ? badge("plain", `${number(host.reached)} allowed`) : host.looked_up > 0 && badge("plain", "looked up"), programLink(host.program));
  $("hosts").append(report.hosts.length ? paged(h(".card"), report.hosts, row, 30) : h("p.card.empty", "No connection was tried."));
  if (report.more_hosts) $("hosts").append(h("p.empty", `And ${number(report.more_hosts)} more, which guard log lists.`));
}

function drawVerification() {
  const [tone, title] = seals[report.seal.state];
  $("verification").append(h("article.card.finding." + tone, h("h3", title), h("p", exact(report.seal.detail)),
    facts([
      ["Policy", session.policy && exact(session.policy)], ["Policy SHA-256", session.policy_sha256 && code(session.policy_sha256)],
      ["Backend", session.backend && exact(session.backend)], ["Started as", session.command && code(session.command)],
    ])));
  $("footer").append(`Made by guard `, exact(report.version), ` on ${stamp(report.made)} UTC. This page is not sealed: the log is the evidence. `,
    "Secrets are masked by their names and shapes, so treat it as private. A box such as ", h("span.escape", "\\x1b"), " stands for the bytes that it spells.");
}

drawSummary();
$("findings").append(report.findings.length
  ? paged(h(""), report.findings, drawFinding, 30)
  : h("p.card.empty", "Nothing was refused, no secret and no file that runs later was touched, and no command looped."));
drawTimeline();
drawTree();
drawFiles();
drawHosts();
drawVerification();
$("search").oninput = event => search(event.target.value);
$("collapse").onclick = collapse;
$("reset").onclick = reset;
// Paper cannot be unfolded.
onbeforeprint = () => document.querySelectorAll("#findings .more").forEach(more => more.click());
